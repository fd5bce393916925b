#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <variant>

#include "base/bounded_queue.h"
#include "base/log.h"
#include "connector/sink.h"
#include "engine/monitor/row_counter.h"
#include "engine/write/batcher.h"
#include "engine/write/writers.h"

namespace penstock::engine {

// What a writer has committed in this run.
struct WriterStats {
  std::int64_t rows = 0;
  Checkpoint checkpoint;
  std::int64_t commits = 0;
  std::int64_t rewinds = 0;
  bool has_begun = false;  // Whatever an earlier run left half done is finished.
  // Of the commit that is under way, if one is.
  std::optional<std::chrono::steady_clock::time_point> committing_since;
  std::optional<std::string> failure;
  bool has_worked = false;  // It has committed, or has been told that nothing is due.
  Checkpoint arrived;       // Until it has begun; see SinkWriter::arrived.

  // For those who watch: the last unit whose rows the destination has.
  std::int64_t delivered_through(const std::string& stream) const {
    return (arrived.contains(stream) ? arrived : checkpoint).at(stream).through.unit;
  }
  // Why the commit that is under way does not end, if it has failed or taken very long.
  std::optional<std::string> trouble() const;
};

// A commit that goes between those of the live stream.
struct Amendment {
  // Whether it was committed. A row that is rejected fails it, and not the writer.
  struct Outcome {
    std::shared_ptr<std::promise<Result<bool>>> promise;  // A writer that fails never keeps it.
    std::future<Result<bool>> future;
  };

  // Called once all that was sent before is committed. Empty if it no longer fits the writer.
  std::function<std::optional<Commit>(const WriterStats&)> make;
  std::shared_ptr<std::promise<Result<bool>>> outcome =
      std::make_shared<std::promise<Result<bool>>>();

  static Amendment empty() {
    return {[](const WriterStats& /*stats*/) { return std::nullopt; }};
  }
};

// The way into one writer of a sink: its queue, its batching and its retries.
class WriterQueue {
 public:
  static constexpr std::chrono::seconds kStuckAfter{3};

  // `name` says in messages whose writer this is.
  WriterQueue(std::string name, std::unique_ptr<SinkWriter> writer, Batching batching,
              Checkpoint committed, RowCounter& row_counter, Log log);

  // Waits while the queue is full. Fails only if the writer has ended or patience has.
  Result<> send(WriterItem item, const Patience& patience);
  // These two give up on a writer that is stuck or closed.
  Amendment::Outcome amend(Amendment amendment, std::stop_token stop);
  Result<bool> wait_for(Amendment::Outcome& outcome, std::stop_token stop) const;

  // Waits likewise until every rewind that was sent is committed.
  Result<> wait_for_rewinds(const Patience& patience);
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
  using Item = std::variant<Delivery, Rewind, Amendment>;

  Result<> push(Item item, std::size_t weight, const Patience& patience);
  Result<> carry_out(const Amendment& amendment, Batcher& batcher, std::stop_token abort);
  bool gives_up(const Patience& patience) const;
  Result<> commit(const Commit& commit, std::stop_token abort);
  // Repeats `attempt` until it succeeds, telling it whether it has failed before.
  Result<> persist(std::stop_token abort, const std::function<Result<>(bool)>& attempt);

  std::string name_;
  std::unique_ptr<SinkWriter> writer_;
  Batching batching_;
  RowCounter& row_counter_;
  Log log_;
  BoundedQueue<Item> queue_;
  std::optional<std::chrono::steady_clock::time_point> rest_at_;  // Of its own thread.
  mutable std::mutex mutex_;
  WriterStats stats_;
  std::int64_t rewinds_sent_ = 0;
  std::condition_variable_any rewound_;
};

}  // namespace penstock::engine
