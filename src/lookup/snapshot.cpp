#include "lookup/snapshot.h"

#include <algorithm>

#include <absl/container/flat_hash_set.h>

namespace penstock::lookup {

Result<std::vector<Presence>> find_among(TableSnapshot& view,
                                         std::span<const std::string_view> keys,
                                         std::span<const std::uint8_t> flags, Position earliest,
                                         std::stop_token stop) {
  std::vector<std::string_view> asked;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (flags[i] != 0) asked.push_back(keys[i]);
  }
  const std::vector<Presence> found = TRY(view.find(asked, earliest, stop));
  std::vector<Presence> answers(keys.size());
  for (std::size_t i = 0, next = 0; i < keys.size(); ++i) {
    if (flags[i] != 0) answers[i] = found[next++];
  }
  return answers;
}

Result<std::vector<Presence>> StoreView::find(std::span<const std::string_view> keys,
                                              Position /*earliest*/, std::stop_token stop) {
  absl::flat_hash_set<std::string_view> seen;
  std::vector<std::string_view> unknown;
  for (const std::string_view key : keys) {
    if (!answers_.contains(key) && seen.insert(key).second) unknown.push_back(key);
  }
  if (!unknown.empty()) {
    const std::vector<Presence> found = TRY(store_.find(unknown, stop));
    for (std::size_t i = 0; i < unknown.size(); ++i) answers_.emplace(unknown[i], found[i]);
  }
  std::vector<Presence> answers;
  answers.reserve(keys.size());
  for (const std::string_view key : keys) answers.push_back(answers_.at(key));
  return answers;
}

bool StoreView::would_ask_for(std::span<const std::string_view> keys) const {
  return !std::ranges::all_of(keys, [&](std::string_view key) { return answers_.contains(key); });
}

}  // namespace penstock::lookup
