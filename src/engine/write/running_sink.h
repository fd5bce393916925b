#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

#include "base/log.h"
#include "engine/history/rules.h"
#include "engine/plan/plan.h"
#include "engine/write/writer_set.h"

namespace penstock::engine {

struct ActiveSink {
  const SinkNode* node;
  SinkState state;                            // With a cursor for every source that feeds it.
  std::optional<Error> failure;               // It is held from the start.
  std::optional<HistoryStyle> history_style;  // Empty if it gets no history.
};

// Keeps one sink writing. After a lasting failure the sink is held at its position, and in a stream
// is opened again now and then. Safe to call from several threads.
class RunningSink {
 public:
  RunningSink(const Plan& plan, ActiveSink& sink, Log log);
  RunningSink(const RunningSink&) = delete;
  RunningSink& operator=(const RunningSink&) = delete;
  ~RunningSink();

  const SinkNode& node() const { return *sink_.node; }
  const std::optional<HistoryStyle>& history_style() const { return sink_.history_style; }

  // Those of its latest opening, which may have failed.
  std::shared_ptr<WriterSet> writers() const;
  // Why it is held. It stays so until it has worked again.
  std::optional<Error> failure() const;

  // Until it is closed, or in a job until it fails. Fails if the whole run must end, as it must
  // when this sink fails and `are_all_held`. Leaves the checkpoints reached in the ActiveSink.
  Result<> run(const std::function<bool()>& are_all_held, std::stop_token abort);
  // Nothing more will be sent.
  void close();

  // Logs what has been committed, if that has changed. For one thread.
  void report();

 private:
  using Clock = std::chrono::steady_clock;

  Result<> write(std::stop_token abort);
  Result<> reopen();
  void open_writers();
  // False if it was held for that cause already.
  bool hold(const Error& error);
  void notice_recovery();

  const Plan& plan_;
  ActiveSink& sink_;
  Log log_;
  std::stop_source closing_;
  std::chrono::seconds delay_;
  std::optional<Clock::time_point> working_since_;
  std::string last_report_;

  mutable std::mutex mutex_;
  std::shared_ptr<WriterSet> writers_;
  std::int64_t earlier_rows_ = 0;  // Of the writers before these.
  std::optional<Error> failure_;
  Clock::time_point held_since_;
};

}  // namespace penstock::engine
