#pragma once

// A background pipeline's log: JSON lines, in files that rotate.

#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "ops/lifecycle/pipeline_folder.h"

namespace penstock::ops::lifecycle {

struct LogEntry {
  std::string time;
  std::string level;
  std::string message;
  std::string event;  // See Log::Event.
  std::string value;

  // Empty if the line is not an entry.
  static std::optional<LogEntry> parse(std::string_view line);
};

// Takes lines without their line break.
using TakeLine = std::function<void(std::string_view)>;

// Cuts what is read from a descriptor into lines. One of over 1 MiB comes in pieces.
class LineReader {
 public:
  // Reads once. False at the end.
  bool read(int descriptor, const TakeLine& take);
  // Gives up a last line that has no line break.
  void finish(const TakeLine& take);

 private:
  std::string pending_;
};

// A line that cannot be written is dropped, so that a full disk does not stop the pipeline.
Result<TakeLine> open_log(const PipelineFolder& place);

struct LogQuery {
  std::optional<std::size_t> tail;
  std::optional<std::chrono::seconds> since;
  bool follow = false;  // Until the pipeline is deleted.
  bool timestamps = false;
  bool json = false;
};

// Takes a line to print; false if no more are wanted.
using Print = std::function<bool(std::string_view)>;

Result<> print_log(const PipelineFolder& place, const LogQuery& query, const Print& print);

}  // namespace penstock::ops::lifecycle
