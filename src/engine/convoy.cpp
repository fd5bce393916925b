#include "engine/convoy.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <tuple>
#include <utility>

namespace penstock::engine {
namespace {

std::vector<Cursor> all_cursors(const Load& load) {
  std::vector<Cursor> all;
  for (const Destination& destination : load.destinations) {
    for (const auto& writer : destination.writers) all.push_back(writer.cursor);
  }
  for (const Population* population : load.populations) all.push_back(population->cursor());
  return all;
}

}  // namespace

Destination Destination::of(std::shared_ptr<WriterSet> set, const std::string& stream) {
  const SinkState& state = set->opened();
  Destination destination{&set->node(), state.routing, state.origin.at(stream).through};
  for (std::size_t i = 0; i < state.writers.size(); ++i) {
    destination.writers.push_back({&set->outlets()[i], state.writers[i].at(stream)});
  }
  destination.set = std::move(set);
  return destination;
}

bool Destination::stands_at(const Cursor& cursor) const {
  const auto is_there = [&](const Writer& writer) { return same_place(writer.cursor, cursor); };
  return !is_set_aside && std::ranges::any_of(writers, is_there);
}

void Load::add(Load other) {
  destinations.append_range(std::move(other.destinations) | std::views::as_rvalue);
  populations.append_range(other.populations);
  replays.merge(other.replays);
}

std::vector<Cursor> Load::cursors() const {
  std::vector<Cursor> all = all_cursors(*this);
  // The most final comes first and is kept: a reader may rewind as far as its cursor's final unit.
  std::ranges::sort(all, std::ranges::greater(), &Cursor::final_through);
  std::ranges::stable_sort(all, {}, [](const Cursor& c) { return std::tie(c.through, c.anchor); });
  all.erase(std::ranges::unique(all, same_place).begin(), all.end());
  return all;
}

std::int64_t Load::final_unit() const {
  return std::ranges::min(all_cursors(*this), {}, &Cursor::final_through).final_through.unit;
}

std::vector<Load> group_by_distance(Load all) {
  std::multimap<std::int64_t, Load> by_unit;
  const auto place = [&](Load one, const std::set<std::string>& checked) {
    std::int64_t unit = one.cursors().front().through.unit;
    for (const Population* table : all.populations) {
      if (checked.contains(table->node().name)) unit = std::min(unit, table->cursor().through.unit);
    }
    by_unit.emplace(unit, std::move(one));
  };
  for (const Destination& each : all.destinations)
    place({.destinations = {each}}, each.node->checked);
  for (Population* each : all.populations) place({.populations = {each}}, each->node().checked);

  std::vector<Load> groups;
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

Convoy::Convoy(const std::vector<Load>& loads) {
  for (const Load& load : loads) lanes_.push_back({load.final_unit()});
}

void Convoy::report(std::size_t lane, const Load& load) {
  const std::scoped_lock lock(mutex_);
  if (lanes_[lane].arrivals.empty()) lanes_[lane].final_unit = load.final_unit();
}

std::optional<std::int64_t> Convoy::limit(std::size_t lane) {
  const std::scoped_lock lock(mutex_);
  std::optional<std::int64_t> least;
  for (const Place& ahead : lanes_ | std::views::take(lane)) {
    if (!ahead.has_ended) least = std::min(ahead.final_unit, least.value_or(ahead.final_unit));
  }
  return least;
}

void Convoy::hand_over(std::size_t lane, Load load) {
  const std::scoped_lock lock(mutex_);
  load.add(std::exchange(lanes_[lane].arrivals, {}));
  lanes_[lane].has_ended = true;
  while (lanes_[lane].has_ended) --lane;
  Place& ahead = lanes_[lane];
  ahead.final_unit = std::min(ahead.final_unit, load.final_unit());
  ahead.arrivals.add(std::move(load));
  ahead.bell.request_stop();
  handed_over_.notify_all();
}

std::stop_token Convoy::receive(std::size_t lane, Load& load) {
  const std::scoped_lock lock(mutex_);
  load.add(std::exchange(lanes_[lane].arrivals, {}));
  lanes_[lane].bell = std::stop_source();
  return lanes_[lane].bell.get_token();
}

Result<bool> Convoy::wait_for_load(std::size_t lane, std::stop_token stop) {
  std::unique_lock lock(mutex_);
  const auto is_decided = [&] {
    return is_disbanded_ || !lanes_[lane].arrivals.empty() || is_last(lane);
  };
  if (!handed_over_.wait(lock, stop, is_decided) || is_disbanded_) return stopped();
  is_finished_ = lanes_[lane].arrivals.empty();
  return !is_finished_;
}

std::optional<std::size_t> Convoy::add_lane(const Load& load) {
  const std::scoped_lock lock(mutex_);
  const std::int64_t final_unit = load.final_unit();
  const auto is_far_behind = [&](const Place& lane) {
    return !lane.has_ended && final_unit - lane.final_unit > kMostUnitsBehindToShare;
  };
  if (is_disbanded_ || is_finished_ || lanes_.empty() || std::ranges::any_of(lanes_, is_far_behind))
    return std::nullopt;
  lanes_.push_back({final_unit});
  return lanes_.size() - 1;
}

void Convoy::shed(Load& load) {
  const std::scoped_lock lock(mutex_);
  for (Destination& each : std::exchange(load.destinations, {})) {
    const bool leaves = each.is_set_aside || each.set->has_failed();
    (leaves ? shed_ : load.destinations).push_back(std::move(each));
  }
}

std::vector<Destination> Convoy::take_shed() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(shed_, {});
}

bool Convoy::has_lane_behind(std::size_t lane) {
  const std::scoped_lock lock(mutex_);
  return !is_last(lane) || !lanes_[lane].arrivals.empty();
}

void Convoy::disband() {
  const std::scoped_lock lock(mutex_);
  is_disbanded_ = true;
  for (Place& lane : lanes_) lane.bell.request_stop();
  handed_over_.notify_all();
}

bool Convoy::is_disbanded() {
  const std::scoped_lock lock(mutex_);
  return is_disbanded_;
}

bool Convoy::is_last(std::size_t lane) const {
  return std::ranges::all_of(lanes_ | std::views::drop(lane + 1), &Place::has_ended);
}

}  // namespace penstock::engine
