#pragma once

#include <map>

#include "lookup/store.h"

namespace penstock::engine::simulation {

// What outlasts a run.
struct StoredTable {
  std::map<std::string, lookup::Presence, std::less<>> keys;
  lookup::Takeover takeover;
  bool is_broken = false;
};

// Only what reading needs of a store.
class FakeStore final : public lookup::Store {
 public:
  explicit FakeStore(StoredTable& table) : table_(table) {}

  Result<std::vector<lookup::Presence>> find(lookup::Keys keys, std::stop_token stop) override {
    TRY(check(stop));
    std::vector<lookup::Presence> found;
    for (const std::string_view key : keys) {
      const auto entry = table_.keys.find(key);
      found.push_back(entry == table_.keys.end() ? lookup::Presence() : entry->second);
    }
    return found;
  }

  // It pretends that a long list is too long, as one of thousands would be.
  Result<lookup::SomeKeys> keys_if_at_most(std::size_t /*most*/, std::stop_token stop) override {
    TRY(check(stop));
    if (table_.keys.size() > kMostListed) return std::nullopt;
    return std::views::keys(table_.keys) | std::ranges::to<std::vector>();
  }

  Result<lookup::Takeover> take_over(const std::string& /*source*/,
                                     std::stop_token /*stop*/) override {
    return lookup::Takeover{table_.takeover.progress,
                            std::exchange(table_.takeover.is_new_table, false)};
  }

  Result<std::vector<lookup::KeyChange>> fill(const lookup::TableCommit& commit,
                                              std::stop_token stop) override {
    TRY(check(stop));
    table_.takeover.progress = commit.progress;
    if (const auto after = commit.undo_after)
      std::erase_if(table_.keys, [&](const auto& entry) { return entry.second.since > *after; });
    for (const auto& [key, at] : std::views::zip(commit.keys, commit.found_at)) {
      Position& since = table_.keys[std::string(key)].since;
      since = std::min(since, at);
    }
    return {};
  }

  Result<> check(std::stop_token /*stop*/) override {
    return table_.is_broken ? fail("the table is broken") : Result<>();
  }

 private:
  static constexpr std::size_t kMostListed = 9;
  using Text = std::optional<std::string>;

  static std::unexpected<Error> unused() { return fail("not simulated"); }

  Result<> open(std::stop_token /*stop*/) override { return unused(); }
  Result<std::int64_t> count(std::stop_token /*stop*/) override { return unused(); }
  Result<Text> describe_if_empty(std::stop_token /*stop*/) override { return unused(); }
  Result<Text> describe_if_missing(std::stop_token /*stop*/) override { return unused(); }
  std::unique_ptr<lookup::ChangeFeed> feed() override { return nullptr; }
  Result<> adopt(const std::string& /*pipeline*/, std::stop_token /*stop*/) override {
    return unused();
  }
  Result<std::int64_t> clear(std::stop_token /*stop*/) override { return unused(); }
  Result<std::int64_t> add(const lookup::Entries& /*entries*/, std::stop_token /*stop*/) override {
    return unused();
  }
  Result<std::int64_t> remove(lookup::Keys /*keys*/, std::stop_token /*stop*/) override {
    return unused();
  }
  Result<> list(const std::function<void(std::string_view)>& /*show*/,
                std::stop_token /*stop*/) override {
    return unused();
  }
  Result<> values(lookup::Keys /*keys*/, const lookup::TakeValues& /*take*/,
                  std::stop_token /*stop*/) override {
    return unused();
  }
  Result<bool> remove_triggers(std::stop_token /*stop*/) override { return unused(); }

  StoredTable& table_;
};

}  // namespace penstock::engine::simulation
