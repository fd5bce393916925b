#include "engine/history/scans.h"

#include <algorithm>
#include <utility>

#include "base/duration.h"
#include "base/retry.h"
#include "engine/execute/pushed_filter.h"

namespace penstock::engine {
namespace {

using lookup::Interval;
using lookup::Intervals;
using lookup::Region;

constexpr std::chrono::milliseconds kIdlePause{100};
constexpr std::chrono::seconds kShortestTurn{2};
constexpr std::chrono::seconds kShortestRest{10};
constexpr std::chrono::seconds kLongestRest{300};
// At least so many blocks are recent. They begin at a multiple of it, so that keys which came one
// after another lack the same old blocks, and take one strip.
constexpr std::int64_t kRecentBlocks = 256;
// Each scan that makes way leaves a strip in the writers' receipts.
constexpr std::size_t kMostStripsToYield = 100;

std::int64_t last_old_block(const Cursor& cursor) {
  const std::int64_t last =
      std::min(cursor.final_through.unit, cursor.through.unit - kRecentBlocks);
  return (last / kRecentBlocks * kRecentBlocks) - 1;
}

bool is_ready(const Recipient& recipient) { return recipient.is_ready(); }

}  // namespace

Scans::Scans(Track track, Goal goal, std::mutex& paying, Log log)
    : track_(std::move(track)),
      goal_(goal),
      paying_(paying),
      log_(std::move(log)),
      lanes_(track_.search.is_narrow() ? std::int64_t{kMostPushedKeys} : Interval::kEndless) {}

// An edit may be a request to try again.
Region Scans::unreadable() const {
  const std::scoped_lock lock(mutex_);
  const auto rest = track_.backfill().newest() == unreadable_.newest ? kLongestRest : kShortestRest;
  return Clock::now() < unreadable_.since + rest ? unreadable_.region : Region();
}

Result<Scans::Debts> Scans::debts(bool (*counts)(const Recipient&)) const {
  const std::vector<Recipient> all = TRY(track_.recipients());
  const std::int64_t newest = track_.backfill().newest();
  Region due(Interval{1, newest}, Interval{0, track_.range.last_unit.value_or(Interval::kEndless)});
  if (goal_ == Goal::kLevelWriters) {
    due = {};
    for (const Recipient& each : all) due = due | track_.paid_to(each);
  }
  due = due - unreadable();

  Debts found;
  for (const Recipient& each : all) {
    const Region owed = due.with_blocks(Interval{0, each.reach()}) - track_.paid_to(each);
    if (owed.empty() || !counts(each)) continue;
    const Region old = owed.with_blocks(Interval{0, last_old_block(each.cursor)});
    found.old = found.old | old;
    found.recent = found.recent | (owed - old);
    found.recipients.push_back(each);
  }
  return found;
}

Result<bool> Scans::has_work() const {
  const auto has_not_failed = [](const Recipient& each) { return !each.sink->has_failed(); };
  return !TRY(debts(has_not_failed)).recipients.empty();
}

Intervals Scans::running() const {
  const std::scoped_lock lock(mutex_);
  return lanes_.claimed();
}

Result<bool> Scans::scan_once(std::size_t lane, std::stop_token stop) {
  Debts now = TRY(debts(is_ready));
  Region owed = lane == Lanes::kRecent ? now.recent : now.old;
  {
    const std::scoped_lock lock(mutex_);
    owed = owed.with_serials(lanes_.claim(lane, owed.serials()));
  }
  // Or the head that it has to join could be that of a sink which lacks nothing here.
  std::erase_if(now.recipients, [&](const Recipient& each) {
    return (owed.with_blocks(Interval{0, each.reach()}) - track_.paid_to(each)).empty();
  });
  if (now.recipients.empty()) return false;

  const auto must_yield = [&, turn_ends = Clock::now() + kShortestTurn] {
    if (lane != Lanes::kExpress || Clock::now() < turn_ends) return false;
    const auto later = debts(is_ready);
    const std::scoped_lock lock(mutex_);
    return later && later->old.strips().size() < kMostStripsToYield &&
           lanes_.must_yield(lane, later->old.serials());
  };
  const Scan::Outcome outcome = TRY(Scan{track_, std::move(owed), std::move(now.recipients),
                                         paying_, must_yield, stalls_[lane], log_, stop}
                                        .run());
  if (outcome.unreadable.empty()) return outcome.has_paid;
  if (goal_ == Goal::kLevelWriters) {
    return fail("a sink's writers have different parts of a history that cannot be read again",
                "run it with its former `parallelism` until that history is done");
  }
  const Region all = outcome.unreadable | unreadable();
  const std::scoped_lock lock(mutex_);
  unreadable_ = {all, Clock::now(), track_.backfill().newest()};
  return true;
}

Result<> Scans::run_lane(std::size_t lane, std::stop_token stop) {
  for (Backoff backoff(log_); !stop.stop_requested();) {
    auto has_paid = scan_once(lane, stop);
    if (!has_paid) {
      // The live stream holds the sinks that a broken table concerns.
      if (goal_ == Goal::kReadOn && holds_sinks(has_paid.error()))
        has_paid.error().retry = Retry::kBackoff;
      TRY(backoff.wait_after(
          std::move(has_paid).error().during("the history of " + track_.table.table->label()),
          stop));
      continue;
    }
    backoff.reset();
    if (!*has_paid) sleep_for(kIdlePause, stop);
  }
  return {};
}

}  // namespace penstock::engine
