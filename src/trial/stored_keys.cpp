#include "trial/stored_keys.h"

#include <algorithm>
#include <ranges>

#include <fmt/format.h>

namespace penstock::trial {
namespace {

using lookup::Presence;

std::string describe_blocks(const lookup::Intervals& blocks) {
  std::string text;
  for (const auto& [first, last] : blocks.parts()) {
    if (!text.empty()) text += " and ";
    text += last >= lookup::Interval::kEndless ? fmt::format("from block {} on", first)
                                               : fmt::format("from block {} to {}", first, last);
  }
  return text;
}

// With `backfill: true` a key counts for its ranges of blocks, whether or not it is still listed.
Result<> apply_ranges(const StoredKeys& from, lookup::Keys keys, KeyEntries& entries) {
  lookup::Backfill& backfill = *from.node.table->backfill();
  std::vector<std::string_view> listed;
  for (auto& [key, entry] : entries) {
    if (entry.presence.since != Presence::kAlways) continue;
    listed.push_back(key);
    entry.presence = {};
  }
  const auto is_paid = [&](const lookup::pg::KeyRange& range) {
    return !from.paid || !from.paid->contains(backfill.id()) ||
           from.paid->at(backfill.id()).blocks_of(range.serial).contains(from.block);
  };
  for (const auto& [key, ranges] : TRY(backfill.foresee(keys, listed, *from.history, from.stop))) {
    KeyEntry& entry = entries[key];
    lookup::Intervals blocks;
    for (const lookup::pg::KeyRange& range : ranges) {
      blocks = blocks | range.blocks;
      if (range.blocks.contains(from.block) && is_paid(range)) entry.presence = {Presence::kAlways};
    }
    if (!blocks.empty()) {
      entry.absence =
          fmt::format("counts in {} only {}", from.node.table->label(), describe_blocks(blocks));
    }
    if (!entry.presence.is_present() || !entry.values.empty() || from.node.table->columns().empty())
      continue;
    const std::string_view removed = key;
    TRY(backfill.last_values(
        {&removed, 1}, [&](std::size_t, std::string_view values) { entry.values = values; },
        from.stop));
  }
  return {};
}

}  // namespace

Result<KeyEntries> StoredKeys::operator()(lookup::Keys keys) const {
  KeyEntries entries;
  if (!exists) {
    const std::string absence =
        fmt::format("is not in {}: that has not been created yet", node.table->label());
    for (const std::string_view key : keys) entries[std::string(key)].absence = absence;
    return entries;
  }
  lookup::Store& store = node.table->store();
  const std::vector<Presence> found = TRY(store.find(keys, stop));
  for (const auto& [key, presence] : std::views::zip(keys, found))
    entries[std::string(key)].presence = presence;
  if (!node.table->columns().empty()) {
    const auto keep = [&](std::size_t key, std::string_view values) {
      entries.find(keys[key])->second.values = values;
    };
    TRY(store.values(keys, keep, stop));
  }
  if (history) TRY(apply_ranges(*this, keys, entries));
  return entries;
}

}  // namespace penstock::trial
