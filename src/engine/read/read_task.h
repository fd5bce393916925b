#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <vector>

#include "base/retry.h"
#include "engine/execute/executor.h"
#include "engine/schedule/schedule.h"

namespace penstock::engine {

// Carries out one Read. Its reader is asked only for the rows that can matter to the members.
//
// It leaves off as soon as the read no longer fits: its subscribers have parted or were orphaned,
// or a dynamic table has gained a key that the reader was not asked for.
class ReadTask {
 public:
  // `members` and `waiting` are the subscribers that the read names. Other tasks fill the tables
  // that are `ahead`, which the members check.
  ReadTask(const ReadContext& context, Read read, std::vector<Subscriber*> members,
           std::vector<Subscriber*> waiting, std::vector<const TableFiller*> ahead);
  ~ReadTask();

  // Takes steps until it is over, and waits out passing failures.
  Result<> run();
  // Opens a reader, or handles one of its messages. False once the task is over. After a failure
  // the next step opens another reader.
  Result<bool> step();

  // These three are for any thread.
  const Read& read() const { return read_; }
  // Where the members stood a moment ago.
  Cursor position() const;
  // Ends it between two steps, or in a wait for the source or for a stuck sink.
  void interrupt() { interrupt_.request_stop(); }

  // These are for when it is over.
  bool has_reached_its_end() const { return has_reached_its_end_; }
  bool has_caught_up() const { return has_caught_up_; }  // And was to end then.
  bool has_outrun_tables() const { return has_outrun_tables_; }
  const std::optional<Cursor>& dropped_through() const { return dropped_through_; }
  const Step& last_step() const { return executor_.step; }

 private:
  Result<bool> open();
  Result<bool> next();
  bool should_gather_after(const Progress& progress) const;
  Result<bool> take(const Progress& progress);
  Result<PushedFilter::Fit> fit_of(const Cursor& to);
  Result<bool> deliver(std::optional<Rows> rows, const Progress& progress);
  Result<bool> rewind_orphans();
  Result<bool> are_waiting_still_canonical(const Cursor& to);
  Result<bool> have_tables_passed(const Cursor& to);
  Result<Cursor> surviving(const Cursor& cursor);
  lookup::Moment existed_by(const Progress& progress);
  bool could_ask_for_less(PushedFilter::Fit fit);
  bool has_run_far_enough();
  void move_to(const Cursor& cursor);

  const ReadContext& context_;
  const Read read_;
  std::vector<Subscriber*> members_;
  std::vector<Subscriber*> waiting_;
  std::vector<const TableFiller*> ahead_;
  std::stop_source interrupt_;
  std::stop_callback<std::function<void()>> on_stop_;
  Executor executor_;
  Backoff backoff_;

  mutable std::mutex mutex_;  // Held to change `at_`, or to read it from another thread.
  Cursor at_;
  PushedFilter pushed_;
  std::unique_ptr<Reader> reader_;
  std::optional<Rows> uncovered_;  // No progress has been taken for these yet.
  std::optional<Progress> put_off_;
  int steps_ = 0;
  bool has_reached_its_end_ = false;
  bool has_caught_up_ = false;
  bool has_outrun_tables_ = false;
  std::optional<Cursor> dropped_through_;
  // The units through this one were final at that moment.
  std::int64_t known_unit_ = -1;
  lookup::Moment known_at_;
  std::chrono::steady_clock::time_point next_size_check_;
};

}  // namespace penstock::engine
