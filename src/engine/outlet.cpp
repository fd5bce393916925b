#include "engine/outlet.h"

#include <chrono>
#include <utility>

#include "base/retry.h"
#include "engine/batcher.h"

namespace penstock::engine {

Outlet::Outlet(std::string name, std::unique_ptr<SinkWriter> writer, Batching batching,
               Checkpoint committed, Gauge& gauge, Log log)
    : name_(std::move(name)),
      writer_(std::move(writer)),
      batching_(batching),
      gauge_(gauge),
      log_(std::move(log)),
      queue_(batching.queue_bytes),
      tally_{.checkpoint = std::move(committed)} {}

Result<> Outlet::send(Item item, std::stop_token abort) {
  // Items without rows weigh something too, or a stuck writer would collect them without end.
  std::size_t weight = 4096;
  if (const auto* delivery = std::get_if<Delivery>(&item); delivery != nullptr && delivery->rows) {
    const Rows& rows = *delivery->rows;
    weight += rows.batch.bytes();
    if (rows.resume_points) weight += rows.resume_points->size() * sizeof(Cursor);
  }
  if (std::holds_alternative<Rewind>(item)) {
    const std::scoped_lock lock(mutex_);
    ++rewinds_waiting_;
  }
  if (!queue_.push(std::move(item), weight, abort)) return stopped();
  return {};
}

Result<> Outlet::wait_for_rewinds(std::stop_token stop) {
  std::unique_lock lock(mutex_);
  if (!rewound_.wait(lock, stop, [&] { return rewinds_waiting_ == 0; })) return stopped();
  return {};
}

Result<> Outlet::run(std::stop_token abort) {
  using Clock = std::chrono::steady_clock;
  Batcher batcher(batching_, tally().checkpoint);
  std::optional<Clock::time_point> deadline;

  while (!queue_.drained()) {
    const auto item = queue_.pop(abort, deadline);
    if (abort.stop_requested()) return stopped();
    std::vector<Commit> due;
    if (item && std::holds_alternative<Rewind>(*item)) {
      due.push_back(batcher.rewind(std::get<Rewind>(*item)));
    } else if (item) {
      const auto& [rows, progress] = std::get<Delivery>(*item);
      due = batcher.add(rows, progress);
    }
    if (due.empty() && deadline && Clock::now() >= *deadline) due.push_back(batcher.flush());
    if (!due.empty()) deadline.reset();
    for (const Commit& each : due) TRY(commit(each, abort));
    if (batcher.has_work() && !deadline) deadline = Clock::now() + batching_.max_delay;
  }
  if (batcher.has_work()) TRY(commit(batcher.flush(), abort));
  return {};
}

Tally Outlet::tally() const {
  const std::scoped_lock lock(mutex_);
  return tally_;
}

Result<> Outlet::commit(const Commit& commit, std::stop_token abort) {
  const auto attempt = [&](bool in_doubt) -> Result<> {
    if (in_doubt && TRY(writer_->recover(commit, abort))) return {};
    return writer_->commit(commit, abort);
  };
  std::unique_lock lock(mutex_);
  tally_.committing_since = std::chrono::steady_clock::now();
  lock.unlock();
  bool has_failed = false;
  TRY(retry(name_, log_, abort, [&] {
    auto result = attempt(has_failed);
    if (!result && result.error().retry == Retry::kBackoff) {
      has_failed = true;
      const std::scoped_lock while_noting(mutex_);
      tally_.failure = result.error().message;
    }
    return result;
  }));
  if (has_failed) log_.info("{} is writing again", name_);
  for (const Batch& batch : commit.batches) gauge_.count(batch);
  lock.lock();
  tally_.committing_since.reset();
  tally_.failure.reset();
  ++tally_.commits;
  if (commit.rewind && --rewinds_waiting_ == 0) rewound_.notify_all();
  for (const Batch& batch : commit.batches) tally_.rows += batch.size();
  tally_.checkpoint = commit.checkpoint;
  return {};
}

}  // namespace penstock::engine
