#include "engine/write/writer_queue.h"

#include <chrono>
#include <utility>

#include <fmt/format.h>

#include "base/retry.h"
#include "engine/write/batcher.h"

namespace penstock::engine {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kGiveUpCheckInterval{200};
// Items without rows weigh something too, or a stuck writer would collect them without end.
constexpr std::size_t kLeastWeight = 4096;
constexpr std::chrono::seconds kRestAfter{2};
constexpr std::chrono::seconds kReportedAfter{15};  // A large commit takes a while.

}  // namespace

std::optional<std::string> WriterStats::trouble() const {
  if (failure || !committing_since) return failure;
  const auto waited = std::chrono::floor<std::chrono::seconds>(Clock::now() - *committing_since);
  if (waited < kReportedAfter) return std::nullopt;
  return fmt::format("a commit has had no answer for {} s", waited.count());
}

WriterQueue::WriterQueue(std::string name, std::unique_ptr<SinkWriter> writer, Batching batching,
                         Checkpoint committed, RowCounter& row_counter, Log log)
    : name_(std::move(name)),
      writer_(std::move(writer)),
      batching_(batching),
      row_counter_(row_counter),
      log_(std::move(log)),
      queue_(batching.queue_bytes),
      stats_{.checkpoint = std::move(committed), .arrived = writer_->arrived()} {}

Result<> WriterQueue::send(WriterItem item, const Patience& patience) {
  std::size_t weight = kLeastWeight;
  if (const auto* delivery = std::get_if<Delivery>(&item); delivery != nullptr && delivery->rows) {
    const Rows& rows = *delivery->rows;
    weight += rows.batch.bytes();
    if (rows.resume_points) weight += rows.resume_points->size() * sizeof(Cursor);
  }
  const int rewinds = std::holds_alternative<Rewind>(item) ? 1 : 0;
  TRY(push(std::visit([](auto& each) { return Item(std::move(each)); }, item), weight, patience));
  const std::scoped_lock lock(mutex_);
  rewinds_sent_ += rewinds;
  return {};
}

Result<> WriterQueue::push(Item item, std::size_t weight, const Patience& patience) {
  while (!queue_.push(item, weight, patience.abort, Clock::now() + kGiveUpCheckInterval)) {
    if (gives_up(patience)) return stopped();
  }
  return {};
}

Amendment::Outcome WriterQueue::amend(Amendment amendment, std::stop_token stop) {
  const auto outcome = amendment.outcome;
  if (!push(std::move(amendment), kLeastWeight, {std::move(stop), [] { return true; }}))
    outcome->set_value(false);
  return {outcome, outcome->get_future()};
}

Result<bool> WriterQueue::wait_for(Amendment::Outcome& outcome, std::stop_token stop) const {
  while (outcome.future.wait_for(kGiveUpCheckInterval) != std::future_status::ready) {
    if (gives_up({stop, [] { return true; }})) return false;
  }
  return outcome.future.get();
}

Result<> WriterQueue::carry_out(const Amendment& amendment, Batcher& batcher,
                                std::stop_token abort) {
  if (batcher.has_work()) TRY(commit(batcher.flush(), abort));
  const std::optional<Commit> made = amendment.make(stats());
  auto done = made ? commit(*made, abort) : Result<>();
  if (!done && done.error().kind != Error::Kind::kRowRejected) return done;
  batcher = Batcher(batching_, stats().checkpoint);
  amendment.outcome->set_value(std::move(done).transform([&] { return made.has_value(); }));
  const std::scoped_lock lock(mutex_);
  stats_.committing_since.reset();
  stats_.failure.reset();
  return {};
}

Result<> WriterQueue::wait_for_rewinds(const Patience& patience) {
  const auto are_committed = [&] {
    std::unique_lock lock(mutex_);
    return rewound_.wait_for(lock, patience.abort, kGiveUpCheckInterval,
                             [&] { return stats_.rewinds >= rewinds_sent_; });
  };
  while (!are_committed()) {
    if (gives_up(patience)) return stopped();
  }
  return {};
}

bool WriterQueue::gives_up(const Patience& patience) const {
  return patience.abort.stop_requested() || queue_.is_closed() ||
         (is_stuck() && patience.holds_up_others());
}

bool WriterQueue::is_rewinding() const {
  const std::scoped_lock lock(mutex_);
  return stats_.rewinds < rewinds_sent_;
}

bool WriterQueue::is_stuck() const {
  const std::scoped_lock lock(mutex_);
  return stats_.committing_since && Clock::now() - *stats_.committing_since > kStuckAfter;
}

Result<> WriterQueue::run(std::stop_token abort) {
  TRY(persist(abort, [&](bool /*has_failed*/) { return writer_->begin(abort); }));
  {
    const std::scoped_lock lock(mutex_);
    stats_.has_begun = true;
    stats_.arrived.clear();
  }
  Batcher batcher(batching_, stats().checkpoint);
  std::optional<Clock::time_point> deadline;
  const auto rest = [&] {
    rest_at_.reset();
    return persist(abort, [&](bool /*has_failed*/) { return writer_->rest(abort); });
  };

  while (!queue_.drained()) {
    const auto item = queue_.pop(abort, deadline ? deadline : rest_at_);
    if (abort.stop_requested()) return stopped();
    if (!item && !deadline && rest_at_) TRY(rest());
    std::vector<Commit> due;
    if (item && std::holds_alternative<Amendment>(*item)) {
      TRY(carry_out(std::get<Amendment>(*item), batcher, abort));
      deadline.reset();
    } else if (item && std::holds_alternative<Rewind>(*item)) {
      due.push_back(batcher.rewind(std::get<Rewind>(*item)));
    } else if (item) {
      const auto& [rows, progress, serials] = std::get<Delivery>(*item);
      due = batcher.add(rows, progress, serials);
      const std::scoped_lock lock(mutex_);
      stats_.has_worked |= progress.caught_up && due.empty() && !batcher.has_work();
    }
    const bool is_late = deadline && Clock::now() >= *deadline;
    if (due.empty() && (is_late || (batcher.has_enough() && queue_.empty())))
      due.push_back(batcher.flush());
    if (!due.empty()) deadline.reset();
    for (const Commit& each : due) TRY(commit(each, abort));
    if (batcher.has_work() && !deadline) deadline = Clock::now() + batching_.max_delay;
  }
  if (batcher.has_work()) TRY(commit(batcher.flush(), abort));
  return rest_at_ ? rest() : Result<>();
}

WriterStats WriterQueue::stats() const {
  const std::scoped_lock lock(mutex_);
  return stats_;
}

Result<> WriterQueue::commit(const Commit& commit, std::stop_token abort) {
  TRY(persist(abort, [&](bool in_doubt) -> Result<> {
    if (in_doubt && TRY(writer_->recover(commit, abort))) return {};
    return writer_->commit(commit, abort);
  }));
  rest_at_ = Clock::now() + kRestAfter;
  for (const Batch& batch : commit.batches) row_counter_.count(batch);
  if (commit.revision) row_counter_.count(commit.revision->after);
  const std::scoped_lock lock(mutex_);
  ++stats_.commits;
  stats_.has_worked = true;
  for (const Batch& batch : commit.batches) stats_.rows += batch.size();
  if (commit.revision) stats_.rows += commit.revision->after.size();
  stats_.checkpoint = commit.checkpoint;
  if (commit.rewind) {
    ++stats_.rewinds;
    rewound_.notify_all();
  }
  return {};
}

Result<> WriterQueue::persist(std::stop_token abort, const std::function<Result<>(bool)>& attempt) {
  std::unique_lock lock(mutex_);
  stats_.committing_since = Clock::now();
  lock.unlock();
  bool has_failed = false;
  TRY(retry(name_, log_, abort, [&] {
    auto result = attempt(has_failed);
    if (!result && result.error().retry == Retry::kBackoff) {
      has_failed = true;
      const std::scoped_lock while_noting(mutex_);
      stats_.failure = result.error().message;
    }
    return result;
  }));
  if (has_failed) log_.info("{} is writing again", name_);
  lock.lock();
  stats_.committing_since.reset();
  stats_.failure.reset();
  return {};
}

}  // namespace penstock::engine
