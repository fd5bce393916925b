#pragma once

// What is stored of a background pipeline. Verbs write its order, and its supervisor its report.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/environment.h"
#include "base/error.h"

namespace penstock::ops::lifecycle {

struct Definition {
  std::string text;
  std::string folder;  // Where its relative paths start.
  std::string listen;  // Empty for no status page.
  bool job = false;
  // What its ${NAME}s were applied with. Empty in format 1, whose text has none.
  std::optional<Environment::Variables> variables;

  // The text to read, and the variables to read it with.
  std::string source() const;
  Environment values() const { return Environment(variables.value_or(Environment::Variables())); }
};

enum class Wish : std::uint8_t { kRun, kPause, kEnd };

struct DesiredState {
  std::int64_t number = 1;  // Each is carried out once.
  Wish wish = Wish::kRun;
  bool clear_state = false;
  Definition definition;
  std::string applied_at;

  // As applied now.
  static DesiredState to_run(Definition definition, std::int64_t number);
};

enum class State : std::uint8_t {
  kStarting,
  kRunning,
  kDegraded,
  kPaused,
  kStopped,
  kError,
  kCompleted,
};

std::string_view name_of(State state);

struct Report {
  std::int64_t order = 0;  // The last that the supervisor has taken.
  std::string refusal;     // Why it left the worker alone instead.
  State state = State::kStarting;
  std::string cause;
  std::int64_t crashes = 0;
  std::string page;  // The status page's address.
};

// Notes that outlive a process.
enum class Mark : std::uint8_t {
  kClearState,  // The next worker starts over.
  kDeleted,     // The next `apply` starts over, where that is safe.
};

// One pipeline's files, which may not exist.
class PipelineFolder {
 public:
  static bool is_name(std::string_view text);
  static Result<PipelineFolder> of(const Environment& environment, const std::string& name);
  // Those that have been applied, by name.
  static Result<std::vector<PipelineFolder>> all(const Environment& environment);

  const std::string& name() const { return name_; }
  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path worker_file() const { return folder_ / "pipeline.yaml"; }
  std::filesystem::path socket() const { return folder_ / "worker.sock"; }
  std::filesystem::path log() const { return folder_ / "log.jsonl"; }
  // A named pipe; a byte in it makes the supervisor read the order.
  std::filesystem::path wake_pipe() const { return folder_ / "bell"; }
  std::filesystem::path supervisor_lock() const { return folder_ / "supervisor.lock"; }
  // Beside the folder, since others may be waiting for it while the folder is deleted.
  std::filesystem::path verb_lock() const { return folder_.string() + ".lock"; }

  bool exists() const;
  bool has_supervisor() const;

  // Fails if there is no such pipeline.
  Result<DesiredState> order() const;
  Result<Report> report() const;
  Result<> store(const DesiredState& order) const;
  Result<> store(const Report& report) const;

  // The definition that a rebuild is filling tables for.
  std::optional<Definition> successor() const;
  Result<> set_successor(const std::optional<Definition>& definition) const;

  bool has(Mark mark) const;
  Result<> set(Mark mark, bool is_set) const;

  Result<> remove() const;

 private:
  PipelineFolder(const std::filesystem::path& root, const std::string& name)
      : name_(name), folder_(root / name) {}

  std::filesystem::path order_file() const { return folder_ / "order.json"; }
  std::filesystem::path successor_file() const { return folder_ / "successor.json"; }
  std::filesystem::path report_file() const { return folder_ / "report.json"; }
  std::filesystem::path file_of(Mark mark) const;

  std::string name_;
  std::filesystem::path folder_;
};

Result<> remove_folder(const std::filesystem::path& folder);

}  // namespace penstock::ops::lifecycle
