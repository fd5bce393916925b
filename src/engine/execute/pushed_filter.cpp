#include "engine/execute/pushed_filter.h"

#include <algorithm>
#include <utility>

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
                                      std::stop_token stop) {
  PushedFilter pushed;
  const lookup::Moment now = lookup::Moment::clock::now();
  for (const std::string& name : required.tables()) {
    lookup::DynamicTable& table = *std::ranges::find(plan.tables, name, &TableNode::name)->table;
    auto listed = keys_of(table, now, stop);
    // It is not pushed, and fails only those that check it.
    if (!listed && listed.error().retry == Retry::kNever) continue;
    if (const auto keys = TRY(std::move(listed))) {
      pushed.listings_.emplace(name, Listed{&table, {keys->begin(), keys->end()}});
    } else {
      pushed.too_large_.insert(&table);
    }
  }
  for (const sql::Term& term : required.terms()) pushed.wanted_.add(pushed.with_keys(term));
  return pushed;
}

sql::Term PushedFilter::with_keys(sql::Term term) const {
  for (auto& [field, restriction] : term.fields) {
    auto& [values, tables] = restriction;
    for (const std::string& table : std::exchange(tables, {})) {
      if (!listings_.contains(table)) continue;
      const lookup::Listing& keys = listings_.at(table).keys;
      if (!values) values.emplace(keys.begin(), keys.end());
      std::erase_if(*values, [&](const std::string& value) { return !keys.contains(value); });
    }
  }
  std::erase_if(term.fields, [](const auto& entry) { return !entry.second.values; });
  return term;
}

Result<PushedFilter::Fit> PushedFilter::fit(Position through, lookup::Moment as_of,
                                            std::stop_token stop) const {
  Fit fit = Fit::kExact;
  for (const auto& [name, listed] : listings_) {
    lookup::DynamicTable& table = *listed.table;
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
