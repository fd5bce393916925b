#include "engine/history/reporter.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "engine/monitor/run_stats.h"

namespace penstock::engine {
namespace {

using lookup::Interval;
using lookup::Intervals;
using lookup::Region;
using lookup::RegionsBySource;

constexpr std::chrono::milliseconds kBetweenProgress{500};
constexpr std::chrono::seconds kBetweenRecounts{5};
// Of more, only those that are being read have their progress noted.
constexpr std::int64_t kMostKeysFollowed = 20'000;
constexpr int kPauseAfterProgress = 9;  // Times what it took.

std::int64_t within_range(const Track& track, std::int64_t block) {
  return std::min(block, track.range.last_unit.value_or(block));
}

}  // namespace

Result<> Reporter::report(std::stop_token stop) {
  Standing standing;
  for (const Scans* scans : tracks_) standing.push_back(TRY(scans->track().recipients()));
  // An outbox may hold rows that its position already counts.
  const auto has_begun = [](const Recipient& each) { return each.stats.has_begun; };
  if (!std::ranges::all_of(standing | std::views::join, has_begun)) return {};

  const bool has_news = newest_ != backfill().newest();
  if (has_news) TRY(take_up(backfill().newest(), standing, stop));
  if (open_.empty() && !has_news) {
    if (Clock::now() < next_progress_ + kBetweenRecounts) return {};
    // A failover may have taken reports back.
    TRY(count(stop));
    if (backlog_.waiting > 0) newest_.reset();
    next_progress_ = Clock::now();
    return {};
  }

  lookup::Report report{.newest = *newest_, .owed = owed(due_, standing)};
  Intervals pending;
  for (const Region& region : report.owed | std::views::values)
    pending = pending | region.serials();
  for (const Region& region : due_ | std::views::values) report.due = report.due | region;
  for (const Scans* scans : tracks_) report.running = report.running | scans->running();

  const Intervals finished = open_ - pending;
  TRY(backfill().report(finished, report, stop));
  open_ = pending;
  for (Region& region : due_ | std::views::values) region = region.with_serials(open_);

  const auto began = Clock::now();
  if (began < next_progress_ && !open_.empty()) return {};
  const Intervals followed = open_.count() <= kMostKeysFollowed ? open_ : open_ & report.running;
  TRY(backfill().report(followed, report, stop));
  TRY(count(stop));
  next_progress_ =
      Clock::now() +
      std::max<Clock::duration>(kBetweenProgress, kPauseAfterProgress * (Clock::now() - began));
  return {};
}

Result<> Reporter::take_up(std::int64_t newest, const Standing& standing, std::stop_token stop) {
  Intervals serials = Interval{newest_.value_or(newest) + 1, newest};
  if (!newest_) {
    // A sink may be new, or have lost rows.
    RegionsBySource all;
    for (const Scans* scans : tracks_)
      all[scans->track().source.name] = Region(Interval{1, newest}, Interval());
    serials = TRY(backfill().reopen(owed(all, standing), stop));
    // A key that was removed has no status, and needs its old ranges if it comes back.
    for (const auto& [scans, recipients] : std::views::zip(tracks_, standing)) {
      for (const Recipient& each : recipients) {
        const Region due(Interval{1, newest}, Interval{0, each.cursor.through.unit});
        serials = serials | (due - scans->track().paid_to(each)).serials();
      }
    }
  }
  for (const Scans* scans : tracks_) {
    if (serials.empty()) break;
    const SourceNode& source = scans->track().source;
    const std::int64_t head =
        TRY(during(source.source->newest_unit(stop), [&] { return source.label(); }));
    Region& due = due_[source.name];
    due = due | Region(serials, Interval{0, within_range(scans->track(), head)});
  }
  open_ = open_ | serials;
  newest_ = newest;
  return {};
}

RegionsBySource Reporter::owed(const RegionsBySource& due, const Standing& standing) const {
  RegionsBySource lacking;
  for (const auto& [scans, recipients] : std::views::zip(tracks_, standing)) {
    const Track& track = scans->track();
    const std::string& name = track.source.name;
    if (!due.contains(name)) continue;
    // A fork may have made the chain shorter, and then takes the writers back too.
    std::int64_t head = track.source.source->newest_unit_seen({}).value_or(Interval::kEndless);
    for (const Recipient& each : recipients) head = std::max(head, each.cursor.through.unit);
    const Region wanted = due.at(name).with_blocks(Interval{0, within_range(track, head)});
    for (const Recipient& each : recipients)
      lacking[name] = lacking[name] | (wanted - track.paid_to(each));
  }
  return lacking;
}

Result<> Reporter::count(std::stop_token stop) {
  const lookup::Backlog before = std::exchange(backlog_, TRY(backfill().backlog(stop)));
  // New keys may hide what was done meanwhile.
  backlog_.work_done = before.work_done + std::max(before.work_left - backlog_.work_left, 0.0);
  plan_.run_stats->set_backlog(table_.name, backlog_);
  const std::string label = table_.table->label();
  if (before.waiting == 0 && backlog_.waiting > 0) {
    log_.info("{}: fetching the history of {} key{}", label, backlog_.waiting,
              backlog_.waiting == 1 ? "" : "s");
  } else if (before.waiting > 0 && backlog_.waiting == 0) {
    log_.info("{}: no key waits for history", label);
  }
  return {};
}

}  // namespace penstock::engine
