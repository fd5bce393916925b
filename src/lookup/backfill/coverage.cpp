#include "lookup/backfill/coverage.h"

#include <algorithm>
#include <utility>

#include <absl/container/flat_hash_set.h>

namespace penstock::lookup {

class Coverage::View final : public TableSnapshot {
 public:
  struct Live {
    std::unique_ptr<TableSnapshot> table;
    const Listing* listing;
    const Listing& excused;
  };

  View(Coverage& coverage, Region region, std::optional<Live> live, std::set<Position>* hits)
      : coverage_(coverage),
        region_(std::move(region)),
        live_(std::move(live)),
        hits_(hits),
        store_(coverage.table_->store()) {}

  Result<std::vector<Presence>> find(std::span<const std::string_view> keys, Position earliest,
                                     std::stop_token stop) override {
    return find_for_rows(keys, keys.size(), [&](std::size_t) { return earliest; }, stop);
  }

  Result<std::vector<Presence>> find_for_rows(std::span<const std::string_view> keys,
                                              std::size_t count, const RowOf& row_of,
                                              std::stop_token stop) override {
    std::vector<Presence> answers = TRY(presence_of(keys, row_of(0), stop));
    TRY(coverage_.load(keys, live_ ? live_->listing : nullptr, stop));
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const auto found = coverage_.ranges_.find(keys[i]);
      const auto ranges = found == coverage_.ranges_.end() ? Ranges() : Ranges(found->second);
      const bool is_listed = answers[i].since == Presence::kAlways;
      if (live_ && is_stray(ranges, is_listed) && !live_->excused.contains(keys[i]))
        coverage_.strays_.emplace_back(keys[i]);
      // A key that the pipeline found keeps its place.
      if (is_listed) answers[i] = {};
      if (i >= count || !counts(ranges, row_of(i).unit)) continue;
      answers[i].since = Presence::kAlways;
      if (hits_ != nullptr) hits_->insert(row_of(i));
    }
    if (!coverage_.strays_.empty()) return fail_for_now("the table has been edited");
    return answers;
  }

  bool would_ask_for(std::span<const std::string_view> keys) const override {
    return !coverage_.table_->backfill()->covered_keys_ &&
           !std::ranges::all_of(keys, [&](auto key) { return coverage_.ranges_.contains(key); });
  }

 private:
  using Ranges = std::span<const pg::KeyRange>;

  // A cache forgets which keys the pipeline found, so the store is asked about those.
  Result<std::vector<Presence>> presence_of(std::span<const std::string_view> keys,
                                            Position earliest, std::stop_token stop) {
    const bool is_filled = coverage_.table_->backfill()->is_filled();
    if (!live_)
      return is_filled ? store_.find(keys, earliest, stop) : std::vector<Presence>(keys.size());
    std::vector<Presence> answers = TRY(live_->table->find(keys, earliest, stop));
    if (!is_filled || !coverage_.table_->options().refresh_interval) return answers;
    std::vector<std::uint8_t> present;
    present.reserve(answers.size());
    for (const Presence& answer : answers) present.push_back(answer.is_present() ? 1 : 0);
    return find_among(store_, keys, present, earliest, stop);
  }

  bool counts(Ranges ranges, std::int64_t block) const {
    return std::ranges::any_of(ranges, [&](const pg::KeyRange& range) {
      return range.blocks.contains(block) && region_.blocks_of(range.serial).contains(block);
    });
  }

  // One that is newer than this view is for a later batch.
  bool is_stray(Ranges ranges, bool is_listed) const {
    const auto open = std::ranges::find_if(ranges, &pg::KeyRange::is_open);
    return open == ranges.end() ? is_listed
                                : !is_listed && !region_.blocks_of(open->serial).empty();
  }

  Coverage& coverage_;
  Region region_;
  std::optional<Live> live_;
  std::set<Position>* hits_;
  StoreView store_;
};

Result<Coverage> Coverage::of(DynamicTable& table, const std::string& source,
                              std::stop_token stop) {
  Backfill& backfill = *table.backfill();
  for (;;) {
    std::shared_lock lock(backfill.mutex_);
    if (!backfill.is_in_doubt_)
      return Coverage(table, backfill.chain_of_.at(source), std::move(lock));
    lock.unlock();
    TRY(backfill.apply({}, Backfill::Cause::kCheck, stop));
  }
}

Result<std::unique_ptr<TableSnapshot>> Coverage::live_view(std::int64_t serial,
                                                           const Listing* listing,
                                                           const Listing& excused, Moment as_of,
                                                           std::stop_token stop) {
  std::unique_ptr<TableSnapshot> table = TRY(table_->view(as_of, stop));
  if (listing != nullptr) table = limited_to(*listing, std::move(table));
  return std::make_unique<View>(*this, Region(Interval{1, serial}, Interval()),
                                View::Live{std::move(table), listing, excused}, nullptr);
}

std::unique_ptr<TableSnapshot> Coverage::view_of(Region region, std::set<Position>& hits) {
  return std::make_unique<View>(*this, std::move(region), std::nullopt, &hits);
}

Result<> Coverage::load(std::span<const std::string_view> keys, const Listing* listing,
                        std::stop_token stop) {
  const Backfill& backfill = *table_->backfill();
  const auto known = backfill.covered_keys_ ? backfill.covered_keys_->contains(keys)
                                            : std::vector<std::uint8_t>(keys.size(), 1);
  absl::flat_hash_set<std::string_view> wanted;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (known[i] != 0 && !ranges_.contains(keys[i]) &&
        (listing == nullptr || listing->contains(keys[i]))) {
      wanted.insert(keys[i]);
    }
  }
  if (wanted.empty()) return {};
  auto connection = backfill.connect();
  const std::vector<std::string_view> asked(wanted.begin(), wanted.end());
  pg::RangesByKey found = TRY(pg::find_ranges(connection, backfill.records_, asked, stop));
  for (const std::string_view key : asked) {
    auto& ranges = ranges_[key] = std::move(found[key]);
    std::erase_if(ranges, [&](const pg::KeyRange& range) { return range.chain != chain_; });
  }
  return {};
}

}  // namespace penstock::lookup
