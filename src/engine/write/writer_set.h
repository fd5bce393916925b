#pragma once

#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/log.h"
#include "engine/plan/plan.h"
#include "engine/write/writer_queue.h"

namespace penstock::engine {

// After a stop request or a failure, how long writers may take to commit what they hold.
inline constexpr std::chrono::seconds kFlushGrace{10};

// A sink's writers, each with a queue, from one opening of it until they are closed or fail.
class WriterSet final : public Writers {
 public:
  WriterSet(const SinkNode& node, SinkState opened, RowCounter& row_counter, const Log& log);

  const SinkNode& node() const override { return node_; }
  const SinkState& opened() const override { return opened_; }
  std::deque<WriterQueue>& queues() { return queues_; }

  Result<> send(std::size_t writer, WriterItem item, const Patience& patience) override;
  Result<> finish_rewinds(const SourceNode& source, const Patience& patience,
                          std::stop_token stop) override;
  bool is_blocked() const override;
  bool has_backlog() const override;

  // Commits on a thread for each writer, and calls `tick` a few times a second meanwhile.
  Result<> run(std::stop_token abort, const std::function<void()>& tick);
  // They commit what they have been sent, and end.
  void close();
  // Likewise, and `run` returns the first such error.
  void fail(Error error) override;
  bool has_failed() const override;

  // Tells the writers what has become of the blocks that they had of this source before the sink
  // was cleared.
  Result<> review_cleared_blocks(const SourceNode& source, std::stop_token stop);

 private:
  const SinkNode& node_;
  SinkState opened_;
  Log log_;
  std::deque<WriterQueue> queues_;

  mutable std::mutex mutex_;
  std::optional<Error> failure_;

  std::mutex reviewing_;
  std::vector<Checkpoint> reviewed_;  // For each writer, what it has been sent of those blocks.
};

}  // namespace penstock::engine
