#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "connector/source.h"
#include "engine/monitor/row_counter.h"
#include "engine/monitor/status.h"
#include "engine/write/writer_queue.h"

namespace penstock::engine {

// Where a run posts how far it has come, for a Monitor to read. Safe to call from several threads.
class RunStats {
 public:
  struct Stretch {
    ScanFilter range;
    std::int64_t newest_unit = -1;
  };

  struct Facts {
    std::int64_t run = 0;  // Differs for each part that a whole has ever had.
    State phase = State::kStarting;
    std::map<std::string, Stretch> sources;
    std::map<std::string, std::vector<WriterStats>> sinks;  // One for each writer.
    std::vector<Facts> parts;
    std::map<std::string, std::int64_t> commits_of_past_writers;  // By sink.
    std::map<std::string, std::string> held;                      // By sink: the cause.
    std::map<std::string, lookup::Backlog> backlogs;              // By table.
  };

  RunStats() = default;
  // For the run of one partition. Its rows count in `whole`, which outlives it.
  explicit RunStats(RunStats& whole);
  ~RunStats();

  RowCounter& row_counter(const std::string& node);

  void set_phase(State phase);
  void set_stretch(const std::string& source, Stretch stretch);
  void set_newest(const std::string& source, std::int64_t unit);
  // The writer queues are read until they are withdrawn; their last tallies then stay.
  void show(const std::string& sink, const std::deque<WriterQueue>& queues);
  void withdraw(const std::string& sink);
  // Empty once the sink works again.
  void set_held(const std::string& sink, std::optional<std::string> cause);

  void set_backlog(const std::string& table, lookup::Backlog backlog);

  Facts facts();

 private:
  void read_queues();

  RunStats* whole_ = nullptr;
  std::mutex mutex_;  // A whole's is taken before a part's.
  std::vector<RunStats*> parts_;
  std::int64_t parts_made_ = 0;
  std::map<std::string, RowCounter> row_counters_;
  std::map<std::string, const std::deque<WriterQueue>*> queues_;
  Facts facts_;
};

}  // namespace penstock::engine
