#include "engine/execute/pushed_filter.h"

#include <algorithm>
#include <utility>

#include "engine/plan/pushdown.h"
#include "engine/write/writers.h"
#include "lookup/backfill/backfill.h"
#include "lookup/check_function.h"

namespace penstock::engine {
namespace {

Result<lookup::SomeKeys> keys_of(lookup::DynamicTable& table, lookup::Moment as_of,
                                 std::stop_token stop) {
  return during(table.keys_if_at_most(kMostPushedKeys, as_of, stop), [&] { return table.label(); });
}

// A table that is filled ahead of this reader gains keys that count only for later rows.
Result<bool> any_counts(lookup::DynamicTable& table, std::span<const std::string_view> keys,
                        Position through, lookup::Moment as_of, std::stop_token stop) {
  auto found = table.view(as_of, stop).and_then([&](const auto& view) {
    return view->find(keys, through, stop);
  });
  if (!found) return std::unexpected(std::move(found).error().during(table.label()));
  return std::ranges::any_of(*found, [&](const lookup::Presence& key) {
    return key.counts_for(through, lookup::VisibleFrom::kSameUnit);
  });
}

}  // namespace

bool is_small_enough_to_push(lookup::DynamicTable& table, std::stop_token stop) {
  const auto keys = keys_of(table, {}, stop);
  return keys && keys->has_value();
}

Result<PushedFilter> PushedFilter::of(const sql::Condition& required, const Plan& plan,
                                      const std::string& source, const Cursor& after,
                                      std::stop_token stop) {
  PushedFilter pushed;
  for (const std::string& name : required.tables()) {
    lookup::DynamicTable& table = *std::ranges::find(plan.tables, name, &TableNode::name)->table;
    auto listed = during(list(table, source, after, stop), [&] { return table.label(); });
    // It is not pushed, and fails only those that check it.
    if (!listed && holds_sinks(listed.error())) continue;
    if (auto keys = TRY(std::move(listed))) {
      pushed.listings_.emplace(name, *std::move(keys));
    } else {
      pushed.too_large_.insert(&table);
    }
  }
  pushed.wanted_ = with_keys(required, [&](const auto& table) { return pushed.listing_of(table); });
  return pushed;
}

Result<std::optional<PushedFilter::Listed>> PushedFilter::list(lookup::DynamicTable& table,
                                                               const std::string& source,
                                                               const Cursor& after,
                                                               std::stop_token stop) {
  const auto keys = TRY(table.keys_if_at_most(kMostPushedKeys, lookup::Moment::clock::now(), stop));
  if (!keys) return std::nullopt;
  Listed listed{&table, {keys->begin(), keys->end()}};
  lookup::Backfill* backfill = table.backfill();
  if (backfill == nullptr) return listed;

  TRY(backfill->admit(std::vector<std::string_view>(keys->begin(), keys->end()), stop));
  listed.serial = backfill->newest();
  // The reader may go back as far as the final block.
  const lookup::Region ahead(lookup::Interval{1, *listed.serial},
                             lookup::Interval{after.final_through.unit + 1});
  const auto counted = TRY(backfill->keys_in(source, ahead, 2 * kMostPushedKeys, stop));
  if (!counted) return std::nullopt;
  listed.counted = listed.keys;
  listed.counted->insert(counted->begin(), counted->end());
  return listed;
}

const lookup::Listing* PushedFilter::listing_of(const std::string& table) const {
  return listings_.contains(table) ? &listings_.at(table).asked_for() : nullptr;
}

std::optional<std::int64_t> PushedFilter::serial_of(const std::string& table) const {
  return listings_.contains(table) ? listings_.at(table).serial : std::nullopt;
}

Result<PushedFilter::Fit> PushedFilter::fit(Position through, lookup::Moment as_of,
                                            std::stop_token stop) const {
  Fit fit = Fit::kExact;
  for (const auto& [name, listed] : listings_) {
    lookup::DynamicTable& table = *listed.table;
    if (listed.serial && listed.serial != table.backfill()->newest()) return Fit::kOutgrown;
    const auto now = TRY(keys_of(table, as_of, stop));
    if (!now) return Fit::kOutgrown;
    std::vector<std::string_view> added;
    for (const std::string& key : *now) {
      if (!listed.keys.contains(key)) added.push_back(key);
    }
    if (now->size() - added.size() < listed.keys.size()) fit = Fit::kLoose;
    if (!added.empty() && TRY(any_counts(table, added, through, as_of, stop)))
      return Fit::kOutgrown;
  }
  return fit;
}

bool PushedFilter::is_outgrown_by(const std::string& table,
                                  std::span<const std::string_view> keys) const {
  const auto listed = listings_.find(table);
  return listed != listings_.end() && !std::ranges::all_of(keys, [&](std::string_view key) {
           return listed->second.keys.contains(key);
         });
}

void PushedFilter::limit_checks(sql::EvalContext& context) const {
  for (const auto& [name, listed] : listings_) {
    lookup::limit_checks(context, *listed.table, listed.keys);
  }
}

}  // namespace penstock::engine
