#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <variant>

#include "base/bounded_queue.h"
#include "base/log.h"
#include "connector/message.h"
#include "connector/sink.h"
#include "engine/monitor/row_counter.h"

namespace penstock::engine {

// A Progress together with the rows that it covers, so that a writer never holds half of a step.
struct Delivery {
  std::optional<Rows> rows;
  Progress progress;
};

// What a writer has committed in this run.
struct WriterStats {
  std::int64_t rows = 0;
  Checkpoint checkpoint;
  std::int64_t commits = 0;
  // Of the commit that is under way, if one is.
  std::optional<std::chrono::steady_clock::time_point> committing_since;
  std::optional<std::string> failure;
  bool has_worked = false;  // It has committed, or has been told that nothing is due.
};

// The way into one writer of a sink: its queue, its batching and its retries.
class WriterQueue {
 public:
  using Item = std::variant<Delivery, Rewind>;
  using GivesUp = std::function<bool(const WriterQueue&)>;

  static constexpr std::chrono::seconds kStuckAfter{3};

  // `name` says in messages whose writer this is.
  WriterQueue(std::string name, std::unique_ptr<SinkWriter> writer, Batching batching,
              Checkpoint committed, RowCounter& row_counter, Log log);

  // Waits while the queue is full. Fails only if the writer has ended, `abort` is requested or
  // `gives_up` says so, which is asked a few times a second.
  Result<> send(Item item, std::stop_token abort, const GivesUp& gives_up);
  // Waits likewise until every rewind that was sent is committed.
  Result<> wait_for_rewinds(std::stop_token abort, const GivesUp& gives_up);
  bool is_rewinding() const;
  // One commit has taken more than kStuckAfter so far.
  bool is_stuck() const;
  bool has_backlog() const { return !queue_.empty() || stats().committing_since; }
  // Nothing more will be sent.
  void close() { queue_.close(); }

  // Commits what is sent, until it is closed and all is committed.
  Result<> run(std::stop_token abort);
  WriterStats stats() const;

 private:
  Result<> commit(const Commit& commit, std::stop_token abort);
  // Repeats `attempt` until it succeeds, telling it whether it has failed before.
  Result<> persist(std::stop_token abort, const std::function<Result<>(bool)>& attempt);

  std::string name_;
  std::unique_ptr<SinkWriter> writer_;
  Batching batching_;
  RowCounter& row_counter_;
  Log log_;
  BoundedQueue<Item> queue_;
  mutable std::mutex mutex_;
  WriterStats stats_;
  std::int64_t rewinds_sent_ = 0;
  std::int64_t rewinds_committed_ = 0;
  std::condition_variable_any rewound_;
};

}  // namespace penstock::engine
