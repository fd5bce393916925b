#include "engine/read/task_group.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <tuple>
#include <utility>

namespace penstock::engine {
namespace {

std::vector<Cursor> all_cursors(const Subscribers& subscribers) {
  std::vector<Cursor> all;
  for (const Destination& destination : subscribers.destinations) {
    for (const auto& writer : destination.writers) all.push_back(writer.cursor);
  }
  for (const TableFiller* filler : subscribers.fillers) all.push_back(filler->cursor());
  return all;
}

}  // namespace

Destination Destination::of(std::shared_ptr<WriterSet> set, const std::string& stream) {
  const SinkState& state = set->opened();
  Destination destination{&set->node(), state.routing, state.origin.at(stream).through};
  for (std::size_t i = 0; i < state.writers.size(); ++i) {
    destination.writers.push_back({&set->queues()[i], state.writers[i].at(stream)});
  }
  destination.set = std::move(set);
  return destination;
}

bool Destination::stands_at(const Cursor& cursor) const {
  const auto is_there = [&](const Writer& writer) { return same_place(writer.cursor, cursor); };
  return !is_set_aside && std::ranges::any_of(writers, is_there);
}

void Subscribers::add(Subscribers other) {
  destinations.append_range(std::move(other.destinations) | std::views::as_rvalue);
  fillers.append_range(other.fillers);
  replays.merge(other.replays);
}

std::vector<Cursor> Subscribers::cursors() const {
  std::vector<Cursor> all = all_cursors(*this);
  // The most final comes first and is kept: a reader may rewind as far as its cursor's final unit.
  std::ranges::sort(all, std::ranges::greater(), &Cursor::final_through);
  std::ranges::stable_sort(all, {}, [](const Cursor& c) { return std::tie(c.through, c.anchor); });
  all.erase(std::ranges::unique(all, same_place).begin(), all.end());
  return all;
}

std::int64_t Subscribers::final_unit() const {
  return std::ranges::min(all_cursors(*this), {}, &Cursor::final_through).final_through.unit;
}

std::vector<Subscribers> group_by_distance(Subscribers all) {
  std::multimap<std::int64_t, Subscribers> by_unit;
  const auto place = [&](Subscribers one, const std::set<std::string>& checked) {
    std::int64_t unit = one.cursors().front().through.unit;
    for (const TableFiller* table : all.fillers) {
      if (checked.contains(table->node().name)) unit = std::min(unit, table->cursor().through.unit);
    }
    by_unit.emplace(unit, std::move(one));
  };
  for (const Destination& each : all.destinations)
    place({.destinations = {each}}, each.node->checked);
  for (TableFiller* each : all.fillers) place({.fillers = {each}}, each->node().checked);

  std::vector<Subscribers> groups;
  for (std::int64_t rear = 0; auto& [unit, one] : by_unit) {
    if (groups.empty() || unit - rear > kMostUnitsBehindToShare) {
      groups.emplace_back();
      rear = unit;
    }
    groups.back().add(std::move(one));
  }
  std::ranges::reverse(groups);
  return groups;
}

TaskGroup::TaskGroup(const std::vector<Subscribers>& divided) {
  for (const Subscribers& subscribers : divided) tasks_.push_back({subscribers.final_unit()});
}

void TaskGroup::report(std::size_t task, const Subscribers& subscribers) {
  const std::scoped_lock lock(mutex_);
  if (tasks_[task].arrivals.empty()) tasks_[task].final_unit = subscribers.final_unit();
}

std::optional<std::int64_t> TaskGroup::limit(std::size_t task) {
  const std::scoped_lock lock(mutex_);
  std::optional<std::int64_t> least;
  for (const Place& ahead : tasks_ | std::views::take(task)) {
    if (!ahead.has_ended) least = std::min(ahead.final_unit, least.value_or(ahead.final_unit));
  }
  return least;
}

void TaskGroup::hand_over(std::size_t task, Subscribers subscribers) {
  const std::scoped_lock lock(mutex_);
  subscribers.add(std::exchange(tasks_[task].arrivals, {}));
  tasks_[task].has_ended = true;
  while (tasks_[task].has_ended) --task;
  Place& ahead = tasks_[task];
  ahead.final_unit = std::min(ahead.final_unit, subscribers.final_unit());
  ahead.arrivals.add(std::move(subscribers));
  ahead.bell.request_stop();
  handed_over_.notify_all();
}

std::stop_token TaskGroup::receive(std::size_t task, Subscribers& subscribers) {
  const std::scoped_lock lock(mutex_);
  subscribers.add(std::exchange(tasks_[task].arrivals, {}));
  tasks_[task].bell = std::stop_source();
  return tasks_[task].bell.get_token();
}

Result<bool> TaskGroup::wait_for_subscribers(std::size_t task, std::stop_token stop) {
  std::unique_lock lock(mutex_);
  const auto is_decided = [&] {
    return must_regroup_ || !tasks_[task].arrivals.empty() || is_last(task);
  };
  if (!handed_over_.wait(lock, stop, is_decided) || must_regroup_) return stopped();
  is_finished_ = tasks_[task].arrivals.empty();
  return !is_finished_;
}

std::optional<std::size_t> TaskGroup::add_task(const Subscribers& subscribers) {
  const std::scoped_lock lock(mutex_);
  const std::int64_t final_unit = subscribers.final_unit();
  const auto is_far_behind = [&](const Place& task) {
    return !task.has_ended && final_unit - task.final_unit > kMostUnitsBehindToShare;
  };
  if (must_regroup_ || is_finished_ || tasks_.empty() || std::ranges::any_of(tasks_, is_far_behind))
    return std::nullopt;
  tasks_.push_back({final_unit});
  return tasks_.size() - 1;
}

void TaskGroup::shed(Subscribers& subscribers) {
  const std::scoped_lock lock(mutex_);
  for (Destination& each : std::exchange(subscribers.destinations, {})) {
    const bool leaves = each.is_set_aside || each.set->has_failed();
    (leaves ? shed_ : subscribers.destinations).push_back(std::move(each));
  }
}

std::vector<Destination> TaskGroup::take_shed() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(shed_, {});
}

bool TaskGroup::has_task_behind(std::size_t task) {
  const std::scoped_lock lock(mutex_);
  return !is_last(task) || !tasks_[task].arrivals.empty();
}

void TaskGroup::regroup() {
  const std::scoped_lock lock(mutex_);
  must_regroup_ = true;
  for (Place& task : tasks_) task.bell.request_stop();
  handed_over_.notify_all();
}

bool TaskGroup::must_regroup() {
  const std::scoped_lock lock(mutex_);
  return must_regroup_;
}

bool TaskGroup::is_last(std::size_t task) const {
  return std::ranges::all_of(tasks_ | std::views::drop(task + 1), &Place::has_ended);
}

}  // namespace penstock::engine
