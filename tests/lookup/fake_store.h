#pragma once

#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "lookup/store.h"

namespace penstock::lookup {

// Answers lookups from `keys`, and remembers what it was asked.
class FakeStore final : public Store {
 public:
  Result<std::vector<Presence>> find(Keys wanted, std::stop_token /*stop*/) override {
    if (away) return fail_for_now("the database is away");
    asked.push_back(fmt::to_string(fmt::join(wanted, ",")));
    std::vector<Presence> answers;
    for (const auto key : wanted) answers.push_back(keys[std::string(key)]);
    if (forgets) keys.clear();
    return answers;
  }

  Result<SomeKeys> keys_if_at_most(std::size_t /*most*/, std::stop_token /*stop*/) override {
    return unused();
  }
  Result<std::int64_t> count(std::stop_token /*stop*/) override { return unused(); }
  Result<std::optional<std::string>> describe_if_empty(std::stop_token /*stop*/) override {
    return unused();
  }
  Result<std::optional<std::string>> describe_if_missing(std::stop_token /*stop*/) override {
    return unused();
  }
  Result<> adopt(const std::string& /*pipeline*/, std::stop_token /*stop*/) override {
    return unused();
  }
  Result<> check(std::stop_token /*stop*/) override { return unused(); }
  Result<> open(std::stop_token /*stop*/) override { return unused(); }
  std::unique_ptr<ChangeFeed> feed() override { return nullptr; }
  Result<Takeover> take_over(const std::string& /*source*/, std::stop_token /*stop*/) override {
    return unused();
  }
  Result<std::int64_t> clear(std::stop_token /*stop*/) override { return unused(); }
  Result<std::vector<KeyChange>> fill(const TableCommit& /*filling*/,
                                      std::stop_token /*stop*/) override {
    return unused();
  }
  Result<std::int64_t> add(const Entries& /*entries*/, std::stop_token /*stop*/) override {
    return unused();
  }
  Result<std::int64_t> remove(Keys /*keys*/, std::stop_token /*stop*/) override { return unused(); }
  Result<> list(const std::function<void(std::string_view)>& /*show*/,
                std::stop_token /*stop*/) override {
    return unused();
  }
  Result<> values(Keys /*keys*/, const TakeValues& /*take*/, std::stop_token /*stop*/) override {
    return unused();
  }
  Result<bool> remove_triggers(std::stop_token /*stop*/) override { return unused(); }

  std::map<std::string, Presence> keys;
  bool away = false;
  bool forgets = false;  // Its keys go after one lookup.
  std::vector<std::string> asked;

 private:
  static std::unexpected<Error> unused() { return fail("a lookup needs only `find`"); }
};

}  // namespace penstock::lookup
