#include "lookup/backfill/backfill.h"

#include <algorithm>
#include <chrono>
#include <mutex>
#include <ranges>
#include <utility>

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

#include "base/duration.h"
#include "lookup/backfill/last_values.h"
#include "lookup/backfill/status_table.h"

namespace penstock::lookup {
namespace {

using pg::Edit;
using pg::KeyRange;
using pg::StatusTable;

// Bounds what a sweep holds in memory.
constexpr std::size_t kEditsPerSweep = 250'000;
constexpr std::size_t kMostStripsGiven = 1000;
constexpr int kPauseAfterLook = 9;  // Times what it took.
// Between two changes, so that the checks that waited for one get in before the next.
constexpr std::chrono::milliseconds kPauseForChecks{5};

template <class Items>
std::vector<std::string_view> keys_of(const Items& items) {
  std::vector<std::string_view> keys;
  keys.reserve(items.size());
  for (const auto& item : items) keys.emplace_back(item.key);
  return keys;
}

// Adds to `changed` what makes a key's ranges on one chain hold `wanted` and what was given.
void fit_ranges(std::span<const KeyRange> ranges, KeyRange wanted, const Region& given,
                std::vector<KeyRange>& changed) {
  Intervals covered;
  for (KeyRange range : ranges) {
    if (range.chain != wanted.chain) continue;
    const Intervals kept = range.blocks & (wanted.blocks | given.blocks_of(range.serial));
    covered = covered | kept;
    if (std::exchange(range.blocks, kept) != kept) changed.push_back(std::move(range));
  }
  wanted.blocks = wanted.blocks - covered;
  if (!wanted.blocks.empty()) changed.push_back(std::move(wanted));
}

}  // namespace

Backfill::Backfill(pg::TableSettings settings, Log log)
    : settings_(std::move(settings)), log_(std::move(log)), writer_(connect()) {}

postgres::Connection Backfill::connect() const {
  return postgres::Connection(settings_.target, log_, settings_.layout.name.quoted());
}

Result<> Backfill::check(std::stop_token stop) const {
  auto connection = connect();
  return records_.check(connection, stop);
}

Result<> Backfill::adopt(const std::string& pipeline, std::stop_token stop) const {
  auto connection = connect();
  return connection.transaction(stop, [&] { return records_.adopt(connection, pipeline, stop); });
}

Result<> Backfill::open(const std::map<std::string, CheckedSource>& sources, bool clear,
                        std::stop_token stop) {
  const std::scoped_lock lock(mutex_, giving_);
  chains_.clear();
  given_.clear();
  for (const auto& [name, source] : sources) {
    chain_of_[name] = source.chain;
    given_[source.chain];
    CheckedSource& all = chains_.try_emplace(source.chain, source).first->second;
    all.origin = std::min(all.origin, source.origin);
    all.next = std::min(all.next, source.next);
  }
  std::string defaults;
  for (const auto& [chain, all] : chains_)
    defaults += fmt::format("{} from {};", chain, settings().from.value_or(all.origin));

  TRY(writer_.transaction(stop, [&]() -> Result<> {
    TRY(search_.inspect(writer_, stop));
    if (!rebuilt_through_.empty()) return open_for_rebuild(defaults, stop);
    const StatusTable status{writer_, records_, stop};
    return TRY(records_.take_over(writer_, defaults, clear, stop)) ? status.retry_all()
                                                                   : status.retry_failed();
  }));
  is_in_doubt_ = false;
  has_swept_ = false;
  watch_ = {};
  return settings_.refresh_interval ? load_covered_keys(stop) : Result<>();
}

Result<> Backfill::open_for_rebuild(const std::string& defaults, std::stop_token stop) {
  is_following_ = TRY(records_.follow_or_take_over(writer_, defaults, stop));
  for (const auto& [source, last] : rebuilt_through_) {
    if (chain_of_.contains(source))
      TRY(records_.reserve(writer_, chain_of_.at(source), last, stop));
  }
  return is_following_ ? Result<>() : StatusTable{writer_, records_, stop}.retry_failed();
}

Result<pg::RegionsByChain> Backfill::given_to_any(std::stop_token stop) {
  pg::RegionsByChain reserved = TRY(records_.reserved(writer_, stop));
  pg::RegionsByChain all = given_;
  for (auto& [chain, region] : all) region = region | reserved[chain];
  return all;
}

Result<> Backfill::load_covered_keys(std::stop_token stop) {
  covered_keys_.emplace(static_cast<std::size_t>(newest()));
  for (std::int64_t last = 0; last < newest(); last += std::int64_t{kEditsPerSweep}) {
    const postgres::Reply keys = TRY(records_.execute(
        writer_, "SELECT key FROM {ranges} WHERE list = {list} AND serial > $1 AND serial <= $2",
        {last, last + std::int64_t{kEditsPerSweep}}, stop));
    for (int row = 0; row < keys.size(); ++row) covered_keys_->insert(keys.text(row, 0));
  }
  return {};
}

void Backfill::give(const std::string& source, const Region& region) {
  const std::scoped_lock lock(giving_);
  Region& given = given_.at(chain_of_.at(source));
  given = given | region;
  // Too much only keeps a removed key's history going.
  if (given.strips().size() > kMostStripsGiven)
    given = Region(given.serials().hull(), given.blocks().hull());
}

// The keys that were there at the start count for all of this run, however late they are seen.
std::int64_t Backfill::next_block_of(const std::string& chain) const {
  const std::int64_t at_start = chains_.at(chain).next;
  return has_swept_ ? std::max(at_start, given_.at(chain).blocks().hull().last + 1) : at_start;
}

// `backfill_from` only adds history: the live stream counts a key even before that block.
Interval Backfill::wanted_by(const Edit& edit, const std::string& chain) const {
  if (!edit.is_present) return {0, -1};
  const std::int64_t own = edit.own_first_block().value_or(Interval::kEndless);
  if (!edit.takes_default()) return {.first = own};
  const std::int64_t usual = settings().from.value_or(chains_.at(chain).origin);
  return {.first = std::min({own, usual, next_block_of(chain)})};
}

Result<> Backfill::change(const std::function<Result<std::int64_t>(std::int64_t)>& body,
                          std::stop_token stop) {
  is_in_doubt_ = true;
  records_.committed(TRY(writer_.transaction(stop, [&]() -> Result<std::int64_t> {
    const std::int64_t before = TRY(records_.lock(writer_, stop));
    const std::int64_t after = TRY(body(before));
    if (after != before) {
      TRY(records_.execute(writer_, "UPDATE {lists} SET newest = $1 WHERE id = {list}", {after},
                           stop));
    }
    return after;
  })));
  is_in_doubt_ = false;
  return {};
}

Result<std::vector<Edit>> Backfill::with_values_stored(std::span<const Edit> edits,
                                                       std::stop_token stop) {
  std::vector<Edit> now(edits.begin(), edits.end());
  if (layout().columns.empty()) return now;
  const auto stored = TRY(pg::remember_values(writer_, records_, search_, keys_of(edits), stop));
  const absl::flat_hash_set<std::string_view> present(stored.begin(), stored.end());
  for (Edit& edit : now) {
    if (!edit.is_present || present.contains(edit.key)) continue;
    edit = {edit.key};
    needs_comparing_ = true;
  }
  return now;
}

Result<> Backfill::last_values(std::span<const std::string_view> keys, const TakeValues& take,
                               std::stop_token stop) const {
  auto connection = connect();
  return pg::recall_values(connection, records_, keys, take, stop);
}

Result<> Backfill::apply(std::span<const Edit> found, Cause cause, std::stop_token stop) {
  const std::scoped_lock lock(mutex_, giving_);
  const auto body = [&](std::int64_t serial) -> Result<std::int64_t> {
    if (found.empty()) return serial;
    const std::vector<Edit> edits = TRY(with_values_stored(found, stop));
    pg::RangesByKey ranges = TRY(pg::find_ranges(writer_, records_, keys_of(edits), stop));
    const pg::RegionsByChain all_given = TRY(given_to_any(stop));
    std::vector<KeyRange> changed;
    std::vector<StatusTable::Entry> entries;
    for (const Edit& edit : edits) {
      const std::size_t changed_before = changed.size();
      Interval blocks{Interval::kEndless, -1};
      for (const auto& [chain, given] : all_given) {
        const Interval wanted = wanted_by(edit, chain);
        fit_ranges(ranges[edit.key], {serial + 1, chain, edit.key, wanted}, given, changed);
        blocks = {std::min(blocks.first, wanted.first),
                  std::max(blocks.last, next_block_of(chain) - 1)};
      }
      if (cause == Cause::kCheck && changed.size() == changed_before) continue;
      if (cause == Cause::kCheck && admitted_.size() < kEditsAtOnce) admitted_.push_back(edit.key);
      entries.push_back({&edit, ++serial, blocks});
      if (covered_keys_ && edit.is_present) covered_keys_->insert(edit.key);
    }
    TRY(pg::store_ranges(writer_, records_, changed, stop));
    TRY(StatusTable{writer_, records_, stop}.enter(entries));
    return serial;
  };
  return change(body, stop);
}

Result<> Backfill::admit(Keys keys, std::stop_token stop) {
  if (is_following_) return {};
  auto connection = connect();
  for (const Keys some : keys | std::views::chunk(kEditsAtOnce)) {
    std::vector<Edit> edits = TRY(pg::look_up_edits(connection, records_, search_, some, stop));
    // A key's first block is left to the sweep, which knows what it was.
    pg::RangesByKey ranges = TRY(pg::find_ranges(connection, records_, some, stop));
    std::erase_if(edits, [&](const Edit& edit) {
      return std::ranges::all_of(std::views::keys(chains_), [&](const std::string& chain) {
        const auto is_open = [&](const KeyRange& one) {
          return one.chain == chain && one.is_open();
        };
        return std::ranges::any_of(ranges[edit.key], is_open) == edit.is_present;
      });
    });
    if (!edits.empty()) TRY(apply(edits, Cause::kCheck, stop));
  }
  return {};
}

Result<std::chrono::milliseconds> Backfill::sweep(std::stop_token stop) {
  using Clock = std::chrono::steady_clock;
  if (is_following_) return std::chrono::milliseconds();
  // A change whose reply was lost leaves no edit to find.
  if (is_in_doubt_) TRY(apply({}, Cause::kCheck, stop));
  auto connection = connect();
  const auto admitted = [&] {
    const std::scoped_lock lock(giving_);
    return admitted_;
  }();
  Clock::duration pause{};
  bool compares = needs_comparing_.exchange(false) || admitted.size() >= kEditsAtOnce;
  std::vector<std::string> keys;
  // In one snapshot, or an edit that is taken back before the next look would stay.
  const auto find = [&]() -> Result<std::vector<Edit>> {
    auto began = Clock::now();
    auto [has_changed, new_keys] = TRY(watch_.look(connection, records_, stop));
    keys = std::move(new_keys);
    pause = kPauseAfterLook * (Clock::now() - began);
    compares |= has_changed || TRY(StatusTable{connection, records_, stop}.has_retries());
    if (compares) {
      began = Clock::now();
      auto all = pg::find_edits(connection, records_, kEditsPerSweep, stop);
      pause = std::max(pause, Clock::now() - began);
      return all;
    }
    keys.append_range(admitted);
    std::ranges::sort(keys);
    keys.erase(std::ranges::unique(keys).begin(), keys.end());
    const std::vector<std::string_view> views(keys.begin(), keys.end());
    return pg::without_known(connection, records_,
                             TRY(pg::look_up_edits(connection, records_, search_, views, stop)),
                             stop);
  };
  const auto take_in = [&]() -> Result<> {
    for (std::size_t count = kEditsPerSweep; count == kEditsPerSweep;) {
      const std::vector<Edit> edits = TRY(connection.snapshot(stop, find));
      for (const auto some : std::span(edits) | std::views::chunk(kEditsAtOnce)) {
        TRY(apply(some, Cause::kSweep, stop));
        if (compares) sleep_for(kPauseForChecks, stop);
      }
      count = edits.size();
    }
    if (layout().columns.empty()) return {};
    if (compares) return pg::remember_all_values(connection, records_, stop);
    // A key may have been updated since a check took it in.
    TRY(pg::remember_values(connection, records_, search_,
                            std::vector<std::string_view>(keys.begin(), keys.end()), stop));
    return {};
  };
  if (auto taken = take_in(); !taken) {
    needs_comparing_ = true;
    return std::unexpected(std::move(taken).error());
  }
  watch_.confirm();
  has_swept_ = true;
  const std::scoped_lock lock(giving_);
  admitted_.erase(admitted_.begin(), admitted_.begin() + std::ssize(admitted));
  return std::chrono::ceil<std::chrono::milliseconds>(pause);
}

Result<bool> Backfill::give_up(const std::string& source, const Region& cause, const Region& unread,
                               const std::string& error, std::stop_token stop) {
  if (is_following_) return fail("the new table would lack rows of a key, since " + error);
  const std::scoped_lock lock(mutex_, giving_);
  const std::string& chain = chain_of_.at(source);
  bool are_all_cut = true;
  const auto body = [&](std::int64_t serial) -> Result<std::int64_t> {
    auto ranges = TRY(pg::ranges_in(writer_, records_, {{chain, cause}}, kEditsPerSweep, stop));
    const Region spare = unread - TRY(given_to_any(stop)).at(chain);
    for (KeyRange& range : ranges) {
      range.blocks = range.blocks - spare.blocks_of(range.serial);
      are_all_cut &= (range.blocks & cause.blocks_of(range.serial)).empty();
    }
    TRY(pg::store_ranges(writer_, records_, ranges, stop));
    TRY(StatusTable{writer_, records_, stop}.fail_keys(keys_of(ranges), error));
    return serial + 1;
  };
  TRY(change(body, stop));
  return are_all_cut;
}

Result<Intervals> Backfill::blocks_in(const std::string& source, const Region& region,
                                      std::stop_token stop) const {
  auto connection = connect();
  return pg::covered_blocks(connection, records_, by_chain({{source, region}}), stop);
}

Result<SomeKeys> Backfill::keys_in(const std::string& source, const Region& region,
                                   std::size_t most, std::stop_token stop) const {
  auto connection = connect();
  const auto ranges =
      TRY(pg::ranges_in(connection, records_, by_chain({{source, region}}), most + 1, stop));
  // A range is listed once for each strip that it is in, and a serial lies in only one.
  if (ranges.size() > most) return std::nullopt;
  const std::vector<std::string_view> keys = keys_of(ranges);
  const absl::flat_hash_set<std::string_view> distinct(keys.begin(), keys.end());
  return std::vector<std::string>(distinct.begin(), distinct.end());
}

pg::RegionsByChain Backfill::by_chain(const RegionsBySource& regions) const {
  pg::RegionsByChain merged;
  for (const auto& [source, region] : regions) {
    Region& all = merged[chain_of_.at(source)];
    all = all | region;
  }
  return merged;
}

Result<Interval> Backfill::reopen(const RegionsBySource& owed, std::stop_token stop) const {
  if (is_following_) return Interval{0, -1};
  auto connection = connect();
  return connection.transaction(stop, [&]() -> Result<Interval> {
    TRY(records_.lock(connection, stop));
    return StatusTable{connection, records_, stop}.reopen(by_chain(owed));
  });
}

Result<> Backfill::report(const Intervals& serials, const Report& report,
                          std::stop_token stop) const {
  if (is_following_) return {};
  auto connection = connect();
  const pg::RegionsByChain owed = by_chain(report.owed);
  for (Intervals rest = serials; !rest.empty();) {
    const std::int64_t first = rest.hull().first;
    const Interval some = (rest & Interval{first, first + std::int64_t{kEditsAtOnce} - 1}).hull();
    TRY(connection.transaction(stop, [&]() -> Result<> {
      TRY(records_.lock(connection, stop));
      return StatusTable{connection, records_, stop}.report(some, report, owed);
    }));
    rest = rest - some;
  }
  return {};
}

Result<Backlog> Backfill::backlog(std::stop_token stop) const {
  if (is_following_) return Backlog();
  auto connection = connect();
  return StatusTable{connection, records_, stop}.backlog();
}

Result<Backlog> Backfill::backlog_of(Keys keys, std::stop_token stop) const {
  auto connection = connect();
  if (!TRY(records_.exist(connection, stop))) return Backlog{.unseen = std::ssize(keys)};
  pg::KeySearch search(settings_.layout);
  TRY(connection.transaction(stop, [&] { return search.inspect(connection, stop); }));
  const std::vector<Edit> edits = TRY(pg::look_up_edits(connection, records_, search, keys, stop));
  const auto gone = std::ranges::find(edits, false, &Edit::is_present);
  if (gone != edits.end()) return fail(fmt::format("the key {:?} has been removed", gone->key));
  const StatusTable status{connection, records_, stop};
  // First, since a run may take a key up between the two.
  const std::int64_t outdated = TRY(status.count_outdated(edits, settings().from));
  Backlog backlog = TRY(status.backlog(keys));
  backlog.unseen += outdated;
  return backlog;
}

Result<pg::RangesByKey> Backfill::foresee(Keys keys, Keys listed, const CheckedSource& source,
                                          std::stop_token stop) {
  auto connection = connect();
  chains_[source.chain] = source;
  const bool has_records = TRY(records_.attach(connection, stop));
  pg::RangesByKey found;
  if (has_records) found = TRY(pg::find_ranges(connection, records_, keys, stop));
  for (auto& [key, ranges] : found) {
    std::erase_if(ranges, [&](const KeyRange& range) { return range.chain != source.chain; });
    if (std::ranges::contains(listed, key)) continue;
    for (KeyRange& range : ranges) range.blocks = range.blocks - Interval{.first = source.next};
  }

  std::vector<Edit> edits;
  if (!listed.empty() && (has_records || !is_filled())) {
    TRY(connection.transaction(stop, [&] { return search_.inspect(connection, stop); }));
    edits = TRY(pg::look_up_edits(connection, records_, search_, listed, stop));
  } else {
    for (const std::string_view key : listed) edits.push_back({std::string(key), true});
  }
  for (const Edit& edit : edits) {
    KeyRange wanted{Interval::kEndless, source.chain, edit.key, wanted_by(edit, source.chain)};
    for (const KeyRange& range : found[edit.key]) wanted.blocks = wanted.blocks - range.blocks;
    found[edit.key].push_back(std::move(wanted));
  }
  return found;
}

Result<> Backfill::retry_failed(Keys keys, std::stop_token stop) const {
  if (TRY(backlog_of(keys, stop)).failed == 0) return {};
  auto connection = connect();
  return StatusTable{connection, records_, stop}.retry_failed(keys);
}

}  // namespace penstock::lookup
