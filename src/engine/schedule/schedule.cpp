#include "engine/schedule/schedule.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <tuple>
#include <utility>

namespace penstock::engine {
namespace {

using Ids = std::vector<SubscriptionId>;
using LastUnit = std::optional<std::int64_t>;  // Empty is the latest of all.

LastUnit earlier(LastUnit left, LastUnit right) {
  return left && right ? std::min(left, right) : left ? left : right;
}

bool reaches(LastUnit last, std::int64_t unit) { return !last || unit <= *last; }

bool is_before(const Cursor& left, const Cursor& right) {
  return std::tie(left.through, left.anchor) < std::tie(right.through, right.anchor);
}

// Subscriptions that one read is responsible for.
struct Group {
  Ids ids;
  const Read* running = nullptr;  // If it has just these.
};

// Subscriptions of one kind are scheduled together.
using Kind = std::pair<Emit, std::set<std::string>>;

class Round {
 public:
  Round(std::span<const Subscription> all, const SourceState& source, const Kind& kind)
      : all_(all), source_(source), emit_(kind.first), paced_by_(kind.second) {
    if (source.goal != Goal::kLevelWriters) return;
    for (SubscriptionId id = 0; id < all.size(); ++id) {
      if (all[id].is_table || !is_active(id)) continue;
      const Cursor& cursor = all[id].cursor;
      are_level_ &= foremost_writer_ == nullptr || same_place(*foremost_writer_, cursor);
      if (foremost_writer_ == nullptr || is_before(*foremost_writer_, cursor))
        foremost_writer_ = &cursor;
    }
  }

  // From the back, a group takes in the next one until it can go on without those ahead.
  std::vector<Read> reads(std::span<const Read> previous) const {
    const std::vector<Group> groups = in_order(previous);
    std::vector<Read> reads;
    Group group;
    for (std::size_t i = 0; i < groups.size(); ++i) {
      group.running = group.ids.empty() ? groups[i].running : nullptr;
      group.ids.append_range(groups[i].ids);
      const std::span ahead = std::span(groups).subspan(i + 1);
      if (is_followed(group, ahead)) continue;  // Rule 4.
      if (source_.goal == Goal::kLevelWriters && !ahead.empty()) continue;
      const LastUnit limit = final_unit_of(ahead);  // Rule 3.
      const Read* running = group.running;
      if (running != nullptr && earlier(running->last_unit, limit) == running->last_unit) {
        reads.push_back(*running);  // Rule 7.
      } else if (std::optional<Read> read = to_the_end(group.ids)) {
        if (is_about_to_meet(*read, limit)) continue;  // Rule 2.
        if (const LastUnit filled = last_unit_of_tables(*read); !is_held_by_tables(*read, filled))
          reads.push_back(bounded(*std::move(read), earlier(limit, filled)));
      }
      group = {};
    }
    return reads;
  }

 private:
  bool is_active(SubscriptionId id) const {
    const auto is_paused = [&](SubscriptionId each) {
      const auto is_behind = [&](const Cursor* table) {
        return table->through < all_[each].cursor.through;
      };
      return all_[each].is_paused || std::ranges::any_of(tables_ahead_of({each}), is_behind);
    };
    return is_of_round(id) && !is_paused(id) && std::ranges::none_of(all_[id].follows, is_paused);
  }

  bool is_of_round(SubscriptionId id) const {
    return source_.goal == Goal::kLevelWriters ||
           (all_[id].emit == emit_ && all_[id].paced_by == paced_by_);
  }

  // Where the tables stand that they check, and that are filled in another round.
  std::vector<const Cursor*> tables_ahead_of(const Ids& ids) const {
    std::vector<const Cursor*> tables;
    for (const SubscriptionId id : ids) {
      for (const SubscriptionId followed : all_[id].follows) {
        if (is_of_round(id) && !is_of_round(followed)) tables.push_back(&all_[followed].cursor);
      }
    }
    return tables;
  }

  // Empty if they have come as far as the read would go.
  LastUnit last_unit_of_tables(const Read& read) const {
    LastUnit least;
    for (const Cursor* table : tables_ahead_of(read.members)) {
      if (reaches(earlier(read.last_unit, source_.range.last_unit), table->through.unit + 1))
        least = earlier(least, table->through.unit);
    }
    return least;
  }

  // There is nothing to read, and no sign of a fork.
  bool is_held_by_tables(const Read& read, LastUnit filled) const {
    const auto has_forked = [&](const Cursor* table) {
      return table->through == read.after.through && table->anchor != read.after.anchor &&
             !read.after.is_final();
    };
    return !reaches(filled, first_unit_of(read)) &&
           std::ranges::none_of(tables_ahead_of(read.members), has_forked);
  }

  bool wants_more(const Subscription& each) const {
    if (source_.goal == Goal::kReadOn) return !each.has_ended;
    return !are_level_ && is_before(each.cursor, *foremost_writer_);
  }

  // Those that have shared a read stay together, or a table that ran ahead would be left to itself.
  std::vector<Group> in_order(std::span<const Read> previous) const {
    std::vector<Group> groups;
    std::vector<bool> is_placed(all_.size());
    const auto add = [&](Group group) {
      const auto is_left_out = [&](SubscriptionId id) { return is_placed[id] || !is_active(id); };
      if (std::erase_if(group.ids, is_left_out) > 0) group.running = nullptr;
      for (const SubscriptionId id : group.ids) is_placed[id] = true;
      if (!group.ids.empty()) groups.push_back(std::move(group));
    };
    for (const Read& read : previous) add({read.all(), read.is_running ? &read : nullptr});
    for (SubscriptionId id = 0; id < all_.size(); ++id) add({{id}});
    std::ranges::stable_sort(groups, {}, [&](const Group& group) { return rear_of(group); });
    return groups;
  }

  // One that waits for a table counts as being where that is, so that it holds up no other.
  std::int64_t rear_of(const Group& group) const {
    std::int64_t rear = INT64_MAX;
    for (const SubscriptionId id : group.ids) {
      rear = std::min(rear, all_[id].cursor.through.unit);
      for (const SubscriptionId followed : all_[id].follows)
        rear = std::min(rear, all_[followed].cursor.through.unit);
    }
    return rear;
  }

  bool is_followed(const Group& group, std::span<const Group> by) const {
    const auto follows_it = [&](SubscriptionId id) {
      const Ids& follows = all_[id].follows;
      return std::ranges::find_first_of(follows, group.ids) != follows.end();
    };
    return std::ranges::any_of(by | std::views::transform(&Group::ids) | std::views::join,
                               follows_it);
  }

  LastUnit final_unit_of(std::span<const Group> groups) const {
    LastUnit least;
    for (const SubscriptionId id : groups | std::views::transform(&Group::ids) | std::views::join)
      least = earlier(least, all_[id].cursor.final_through.unit);
    return least;
  }

  // A read of all that the hindmost want. Empty if none wants more.
  std::optional<Read> to_the_end(Ids ids) const {
    std::ranges::sort(ids);
    const Cursor* hindmost = nullptr;
    for (const SubscriptionId id : ids) {
      const Subscription& each = all_[id];
      if (wants_more(each) && (hindmost == nullptr || is_before(each.cursor, *hindmost)))
        hindmost = &each.cursor;
    }
    if (hindmost == nullptr) return std::nullopt;

    Read read{.after = *hindmost,
              .emit = emit_,
              .ends_when_caught_up = source_.ends_now && emit_.is_delayed()};
    for (const SubscriptionId id : ids) {
      const Subscription& each = all_[id];
      // One that has all it wants would end the read at once, for ever.
      const bool is_full = each.has_ended && !reaches(each.last_unit, hindmost->through.unit + 1);
      if (!same_place(each.cursor, *hindmost) || is_full) {
        read.waiting.push_back(id);
        continue;
      }
      read.members.push_back(id);
      read.last_unit = earlier(read.last_unit, each.last_unit);
      // A reader may rewind as far as its cursor's final unit.
      if (read.after.final_through < each.cursor.final_through) read.after = each.cursor;
      if (each.dropped_through) read.dropped_through = each.dropped_through;
    }
    return read;
  }

  std::int64_t first_unit_of(const Read& read) const {
    return std::max(read.after.through.unit + 1, source_.range.first_unit.value_or(0));
  }

  // Whether it needs units past `limit`, and has few left before.
  bool is_about_to_meet(const Read& read, LastUnit limit) const {
    return limit && reaches(read.last_unit, *limit + 1) &&
           *earlier(limit, source_.range.last_unit) - first_unit_of(read) < kMostUnitsBehindToShare;
  }

  Read bounded(Read read, LastUnit limit) const {
    const LastUnit reach = earlier(earlier(read.last_unit, limit), source_.range.last_unit);
    if (limit) read.last_unit = reach;
    if (const std::int64_t last = *earlier(reach, source_.final_unit); may_run_ahead(read, last))
      return for_tables_only(std::move(read), last);

    const std::int64_t dropped = read.dropped_through ? read.dropped_through->through.unit : -1;
    if (read.after.through.unit < dropped && reaches(reach, dropped)) read.last_unit = dropped;
    for (const SubscriptionId id : read.waiting) {
      const Cursor& cursor = all_[id].cursor;
      if (is_before(read.after, cursor) &&
          reaches(earlier(reach, read.last_unit), cursor.through.unit) &&
          (!read.meets || is_before(cursor, *read.meets))) {
        read.meets = cursor;
      }
    }
    if (read.meets) read.last_unit = read.meets->through.unit;
    return read;
  }

  bool may_run_ahead(const Read& read, std::int64_t last_unit) const {
    const auto is_table = [&](SubscriptionId id) { return all_[id].is_table; };
    const auto is_pushed = [&](SubscriptionId id) { return all_[id].is_pushed; };
    return source_.goal == Goal::kReadOn && read.after.is_final() &&
           last_unit - first_unit_of(read) >= kFewestUnitsAhead &&
           std::ranges::any_of(read.members, is_pushed) &&
           !std::ranges::all_of(read.members, is_table) &&
           std::ranges::none_of(read.waiting, is_table);
  }

  Read for_tables_only(Read read, std::int64_t last_unit) const {
    Read ahead{.waiting = std::move(read.waiting),
               .after = std::move(read.after),
               .last_unit = last_unit,
               .dropped_through = std::move(read.dropped_through),
               .runs_ahead = true};
    for (const SubscriptionId id : read.members)
      (all_[id].is_table ? ahead.members : ahead.waiting).push_back(id);
    std::ranges::sort(ahead.waiting);
    return ahead;
  }

  std::span<const Subscription> all_;
  const SourceState& source_;
  Emit emit_;
  const std::set<std::string>& paced_by_;
  // These two are for levelling.
  const Cursor* foremost_writer_ = nullptr;
  bool are_level_ = true;
};

}  // namespace

std::vector<SubscriptionId> Read::all() const {
  Ids ids = members;
  ids.append_range(waiting);
  return ids;
}

std::vector<Read> schedule(std::span<const Subscription> all, std::span<const Read> previous,
                           const SourceState& source) {
  std::set<Kind> kinds;
  for (const Subscription& each : all) kinds.emplace(each.emit, each.paced_by);
  // Levelling is for one sink, whose tables then go at its pace.
  while (source.goal == Goal::kLevelWriters && kinds.size() > 1) kinds.erase(kinds.begin());
  std::vector<Read> reads;
  for (const Kind& kind : kinds) reads.append_range(Round(all, source, kind).reads(previous));
  return reads;
}

}  // namespace penstock::engine
