#include "trial/keys.h"

#include <algorithm>
#include <ranges>

#include <fmt/format.h>

#include "lookup/check_function.h"
#include "lookup/join.h"
#include "lookup/key_text.h"

namespace penstock::trial {

class TrialKeys::View final : public lookup::ValuedSnapshot {
 public:
  View(TrialKeys& keys, KeyEntries& counted) : keys_(keys), counted_(counted) {}

  Result<std::vector<lookup::Presence>> find(std::span<const std::string_view> keys,
                                             Position earliest, std::stop_token /*stop*/) override {
    TRY(keys_.load(keys));
    std::vector<lookup::Presence> answers;
    answers.reserve(keys.size());
    for (const std::string_view key : keys) {
      const auto& known = *keys_.entries_.find(key);
      answers.push_back(known.second.presence);
      if (answers.back().counts_for(earliest, keys_.table_->options().visible_from))
        counted_.insert(known);
    }
    return answers;
  }

  bool would_ask_for(std::span<const std::string_view> /*keys*/) const override { return false; }

  // A key without values gets NULLs, or a join would ask the table's backfill for them.
  Result<> values(std::span<const std::string_view> keys, const lookup::TakeValues& take,
                  std::stop_token /*stop*/) override {
    TRY(keys_.load(keys));
    std::string nulls;
    for (std::size_t i = 0; i < keys_.table_->columns().size(); ++i)
      lookup::pack(nulls, std::nullopt);
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const std::string& values = keys_.entries_.find(keys[i])->second.values;
      take(i, values.empty() ? nulls : values);
    }
    return {};
  }

 private:
  TrialKeys& keys_;
  KeyEntries& counted_;
};

Result<> TrialKeys::load(std::span<const std::string_view> keys) {
  std::set<std::string_view> distinct;
  for (const std::string_view key : keys) {
    if (!entries_.contains(key)) distinct.insert(key);
  }
  const std::vector unknown(std::from_range, distinct);
  if (fetch_ && !unknown.empty())
    entries_.merge(TRY(during(fetch_(unknown), [&] { return table_->label(); })));
  for (const std::string_view key : unknown) entries_.try_emplace(std::string(key));
  return {};
}

Result<> TrialKeys::add(const lookup::FoundKeys& found) {
  TRY(load(found.keys()));
  for (std::size_t i = 0; i < found.keys().size(); ++i) {
    KeyEntry& entry = entries_.find(found.keys()[i])->second;
    if (found.found_at()[i] >= entry.presence.since) continue;
    entry = {{found.found_at()[i]}, found.values().empty() ? "" : found.values()[i]};
  }
  return {};
}

void TrialKeys::lend_to(sql::EvalContext& context, KeyEntries& counted) {
  lookup::view_in(context, *table_) = std::make_unique<View>(*this, counted);
  lookup::joined_view_in(context, *table_) = std::make_unique<View>(*this, counted);
}

std::string TrialKeys::describe(std::string_view key, Position row) const {
  const auto found = entries_.find(lookup::normalized(key, table_->options().ignore_case));
  const KeyEntry entry = found == entries_.end() ? KeyEntry() : found->second;
  const std::string label = table_->label();
  if (entry.presence.counts_for(row, table_->options().visible_from)) return "is in " + label;
  if (!entry.presence.is_present())
    return entry.absence.empty() ? "is not in " + label : entry.absence;
  const Position since = entry.presence.since;
  if (since.unit == row.unit)
    return fmt::format("is first found for {} by {} row", label, since == row ? "this" : "a later");
  return fmt::format("is in {} only from block {} on", label, since.unit);
}

}  // namespace penstock::trial
