#pragma once

// `_penstock_backfill_ranges`: the blocks for which each key counts.

#include <cstdint>
#include <functional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "lookup/backfill/records.h"
#include "lookup/store.h"

namespace penstock::lookup::pg {

// The blocks that one edit added to those of a key. No two ranges of a key and chain overlap, and a
// range only ever loses blocks, and only those that no sink has been given.
struct KeyRange {
  std::int64_t serial = 0;
  std::string chain;
  std::string key;
  Intervals blocks;

  // It goes on while the key is in the table.
  bool is_open() const { return blocks.contains(Interval::kEndless); }
};

using RangesByKey = absl::flat_hash_map<std::string, std::vector<KeyRange>>;

// Fails if the database has lost any.
Result<RangesByKey> find_ranges(postgres::Connection& connection, const Records& records, Keys keys,
                                std::stop_token stop);
// At most `most` of those that reach into the region.
Result<std::vector<KeyRange>> ranges_in(postgres::Connection& connection, const Records& records,
                                        const RegionsByChain& region, std::size_t most,
                                        std::stop_token stop);
// The blocks at which any does.
Result<Intervals> covered_blocks(postgres::Connection& connection, const Records& records,
                                 const RegionsByChain& region, std::stop_token stop);
// Replaces those with the same serial and chain. One without blocks goes.
Result<> store_ranges(postgres::Connection& connection, const Records& records,
                      std::span<const KeyRange> ranges, std::stop_token stop);

}  // namespace penstock::lookup::pg
