#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "lookup/store.h"

namespace penstock::lookup {

// A time by which some rows existed, so that every edit committed before it counts for them. The
// default is older than any cache.
using Moment = std::chrono::steady_clock::time_point;

// A table as one source batch sees it. It gives the same answer for a key every time, so that all
// checks of the batch agree (a WHERE with its CASE, say) while the table changes.
class TableSnapshot {
 public:
  virtual ~TableSnapshot() = default;

  // `keys` may repeat, and come from rows at `earliest` or later.
  virtual Result<std::vector<Presence>> find(std::span<const std::string_view> keys,
                                             Position earliest, std::stop_token stop) = 0;
  // The same for a view whose answers go by the row. `row_of` has those of the first `count` keys,
  // ascending, and the others are only asked ahead.
  using RowOf = std::function<Position(std::size_t)>;
  virtual Result<std::vector<Presence>> find_for_rows(std::span<const std::string_view> keys,
                                                      std::size_t /*count*/, const RowOf& row_of,
                                                      std::stop_token stop) {
    return find(keys, row_of(0), std::move(stop));
  }

  // Whether `find` would have to wait for a database.
  virtual bool would_ask_for(std::span<const std::string_view> keys) const = 0;
};

// One that also has the further columns.
class ValuedSnapshot : public TableSnapshot {
 public:
  // `keys` may repeat. It gives the values of those that are present.
  virtual Result<> values(std::span<const std::string_view> keys, const TakeValues& take,
                          std::stop_token stop) = 0;
};

// Asks `view` only for the keys whose flag is set; the others are absent.
Result<std::vector<Presence>> find_among(TableSnapshot& view,
                                         std::span<const std::string_view> keys,
                                         std::span<const std::uint8_t> flags, Position earliest,
                                         std::stop_token stop);

// Asks the store, once for each key.
class StoreView final : public ValuedSnapshot {
 public:
  explicit StoreView(Store& store) : store_(store) {}

  Result<std::vector<Presence>> find(std::span<const std::string_view> keys, Position earliest,
                                     std::stop_token stop) override;
  bool would_ask_for(std::span<const std::string_view> keys) const override;
  Result<> values(std::span<const std::string_view> keys, const TakeValues& take,
                  std::stop_token stop) override;

 private:
  Store& store_;
  absl::flat_hash_map<std::string, Presence> answers_;
  absl::flat_hash_map<std::string, std::string> values_;  // Empty for a key that is absent.
};

}  // namespace penstock::lookup
