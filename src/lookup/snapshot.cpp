#include "lookup/snapshot.h"

#include <algorithm>

#include <absl/container/flat_hash_set.h>

namespace penstock::lookup {
namespace {

std::vector<std::string_view> keys_not_in(const auto& known,
                                          std::span<const std::string_view> keys) {
  absl::flat_hash_set<std::string_view> seen;
  std::vector<std::string_view> unknown;
  for (const std::string_view key : keys) {
    if (!known.contains(key) && seen.insert(key).second) unknown.push_back(key);
  }
  return unknown;
}

}  // namespace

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
  const auto unknown = keys_not_in(answers_, keys);
  if (!unknown.empty()) {
    const std::vector<Presence> found = TRY(store_.find(unknown, stop));
    for (std::size_t i = 0; i < unknown.size(); ++i) answers_.emplace(unknown[i], found[i]);
  }
  std::vector<Presence> answers;
  answers.reserve(keys.size());
  for (const std::string_view key : keys) answers.push_back(answers_.at(key));
  return answers;
}

Result<> StoreView::values(std::span<const std::string_view> keys, const TakeValues& take,
                           std::stop_token stop) {
  if (const auto unknown = keys_not_in(values_, keys); !unknown.empty()) {
    const auto keep = [&](std::size_t key, std::string_view found) {
      values_[unknown[key]] = found;
    };
    TRY(store_.values(unknown, keep, stop));
  }
  for (std::size_t key = 0; key < keys.size(); ++key) {
    if (const std::string& found = values_[keys[key]]; !found.empty()) take(key, found);
  }
  return {};
}

bool StoreView::would_ask_for(std::span<const std::string_view> keys) const {
  return !std::ranges::all_of(keys, [&](std::string_view key) { return answers_.contains(key); });
}

}  // namespace penstock::lookup
