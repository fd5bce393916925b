#include "engine/group/consumer.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/active_errors.h"
#include "base/duration.h"
#include "base/retry.h"

namespace penstock::engine {
namespace {

constexpr std::chrono::milliseconds kStep{50};
constexpr std::chrono::seconds kCommitInterval{1};

bool has_failed(const PartitionTask& task) {
  return !task.outcome() && task.outcome().error().retry != Retry::kStopped;
}

}  // namespace

GroupConsumer::GroupConsumer(const Plan& plan, const SourceNode& source,
                             std::unique_ptr<Membership> membership, Log log)
    : plan_(plan), source_(source), log_(std::move(log)), membership_(std::move(membership)) {}

GroupConsumer::~GroupConsumer() {
  if (log_.active_errors() != nullptr) log_.active_errors()->resolve(this);
}

// Nobody else can be reading what this member holds, so holding all is also the lock on them.
Result<> GroupConsumer::insist_on_being_alone(std::stop_token stop) {
  auto& source = dynamic_cast<PartitionedSource&>(*source_.source);
  const PartitionIds all =
      TRY(retry(source_.label(), log_, stop, [&] { return source.partitions(stop); }));
  while (!gained_) {
    if (stop.stop_requested()) return stopped();
    if (auto change = TRY(poll())) gained_ = std::move(change->partitions);
  }
  if (std::ranges::includes(*gained_, all)) return {};
  return fail(fmt::format("{}: other workers are in its group, so its state cannot be cleared",
                          source_.label()),
              "stop them all, start one with --clear-state, and then the others without");
}

Result<> GroupConsumer::start_over(std::stop_token stop) {
  for (const SinkNode& node : plan_.sinks) {
    if (!node.upstream.contains(source_.name)) continue;
    for (const std::int32_t partition : *gained_) {
      const auto sink = node.sink->for_shard(shard_of(source_, partition));
      TRY(retry(fmt::format("sink '{}'", node.name), log_, stop,
                [&] { return sink->open(Clearing(), stop); }));
    }
  }
  if (TRY(retry(source_.label(), log_, stop, [&] { return membership_->start_over(); }))) return {};
  return fail(fmt::format("{}: another worker joined its group while its state was being cleared",
                          source_.label()),
              "stop them all, and start one with --clear-state again");
}

Result<bool> GroupConsumer::step() {
  if (gained_) {
    take(*std::exchange(gained_, std::nullopt));
  } else if (leaving_) {
    std::this_thread::sleep_for(kStep);
    TRY(release_if_ended());
  } else if (auto change = TRY(poll())) {
    (change->is_gain ? gained_ : leaving_) = std::move(change->partitions);
  }

  for (auto& [partition, task] : tasks_) {
    if (leaving_ && std::ranges::contains(*leaving_, partition)) task.ask_to_end();
    task.pass_on_errors();
    if (!task.has_ended()) continue;
    if (has_failed(task)) TRY(task.outcome());
    if (task.outcome()) return true;
  }
  if (Clock::now() >= next_commit_ && !leaving_) {
    if (auto done = commit_offsets(); !done && done.error().retry == Retry::kNever) TRY(done);
    look_at_ends();
    next_commit_ = Clock::now() + kCommitInterval;
  }
  return false;
}

bool GroupConsumer::is_running() const {
  return has_joined_ && std::ranges::all_of(std::views::values(tasks_), &PartitionTask::is_running);
}

void GroupConsumer::ask_to_end() {
  for (auto& [partition, task] : tasks_) task.ask_to_end();
}

Result<> GroupConsumer::finish() {
  while (!std::ranges::all_of(std::views::values(tasks_), &PartitionTask::has_ended)) {
    std::this_thread::sleep_for(kStep);
  }
  TRY(commit_last_offsets());
  for (const auto& [partition, task] : tasks_) {
    if (has_failed(task)) return task.outcome();
  }
  return {};
}

// The client mends its own connections, so a passing failure is only made known.
Result<std::optional<Rebalance>> GroupConsumer::poll() {
  auto change = during(membership_->poll(kStep), [&] { return source_.label(); });
  if (!change && change.error().retry != Retry::kBackoff) return change;
  const std::string trouble = change ? "" : change.error().describe();
  if (trouble_.empty() && !trouble.empty()) log_.warn("{}", trouble);
  if (std::exchange(trouble_, trouble) != trouble && log_.active_errors() != nullptr) {
    change ? log_.active_errors()->resolve(this) : log_.active_errors()->report(this, trouble);
  }
  return change.value_or(std::nullopt);
}

void GroupConsumer::take(const PartitionIds& partitions) {
  for (const std::int32_t partition : partitions) {
    tasks_.try_emplace(partition, plan_, source_, partition, *membership_, log_);
  }
  if (!std::exchange(has_joined_, true) || !partitions.empty()) log_holdings();
  next_commit_ = {};
}

Result<> GroupConsumer::release_if_ended() {
  for (const auto& [partition, task] : tasks_) {
    if (!std::ranges::contains(*leaving_, partition)) continue;
    if (!task.has_ended() || task.outcome() || has_failed(task)) return {};
  }
  TRY(commit_last_offsets());
  for (const std::int32_t partition : *leaving_) tasks_.erase(partition);
  leaving_.reset();
  log_holdings();
  return during(membership_->release(), [&] { return source_.label(); });
}

// Also those that have not moved, since each commit has the group vouch for this member.
Result<> GroupConsumer::commit_offsets() {
  Offsets confirmed;
  for (const auto& [partition, task] : tasks_) {
    if (const auto offset = task.confirmed_offset()) confirmed[partition] = *offset;
  }
  if (confirmed.empty() ||
      TRY(during(membership_->commit(confirmed), [&] { return source_.label(); })))
    return {};
  return fail_for_now(fmt::format("{}: its group has changed", source_.label()));
}

Result<> GroupConsumer::commit_last_offsets() {
  auto done = commit_offsets();
  if (done || done.error().retry == Retry::kNever) return done;
  log_.warn("{}; the last offsets are not committed, so sinks other than postgres may repeat rows",
            done.error().describe());
  return {};
}

// Not left to the readers, which stand still while a sink does.
void GroupConsumer::look_at_ends() {
  if (tasks_.empty()) return;
  for (const auto& [partition, offset] : membership_->ends(held()).value_or(Offsets())) {
    tasks_.at(partition).note_end(offset);
  }
}

PartitionIds GroupConsumer::held() const { return {std::from_range, std::views::keys(tasks_)}; }

void GroupConsumer::log_holdings() const {
  if (tasks_.empty()) return log_.info("{}: this worker holds no partition", source_.label());
  log_.info("{}: this worker holds partitions {}", source_.label(), held());
}

}  // namespace penstock::engine
