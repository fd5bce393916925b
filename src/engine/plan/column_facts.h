#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "engine/plan/plan.h"

namespace penstock::engine {

enum class Among : std::uint8_t { kOneChain, kAllForks };

// Columns of a source or transform that cannot have one value in blocks of two heights, such as a
// dataset's `id` and text that is built around it. It may miss some.
std::set<std::string> block_columns_of(const Plan& plan, const std::string& node,
                                       Among blocks = Among::kOneChain);

std::map<std::string, ColumnFacts> column_facts_of(const Plan& plan, const std::string& node);
// Of the column `_gs_op`: which of 'u' and 'd' it may be.
std::string retractions_in(const ColumnFacts& operation);
// Those of a sink's columns that are a dataset's `id`, if each row of that gives it one at most.
std::set<std::string> unique_columns_of(const Plan& plan, const SinkNode& sink);
// Whether these nodes may give no row for one that they read.
bool may_drop_rows(const Plan& plan, const std::set<std::string>& nodes);

// Whether a filter of one of these nodes looks a volatile value, such as a joined one, up in a
// table with `backfill: true`.
bool checks_volatile_value(const Plan& plan, const std::set<std::string>& nodes);

// What a column shows of its row's place in the chain, and of the tables with `backfill: true`.
struct PlaceFacts {
  // It rises with the block, the index in the block, or both, as in `block * 100000 + log_index`.
  enum class Order : std::uint8_t { kNone, kBlock, kIndex, kScaledBlock, kRow };

  Order order = Order::kNone;
  bool tells_block = false;
  bool tells_index = false;       // Given the block, it tells the source's row.
  bool follows_keys = false;      // Its value depends on a check.
  bool is_checked = false;        // Its row passes only if the value is a key,
  bool has_other_checks = false;  // and whether other values are matters too.
};

std::map<std::string, PlaceFacts> place_facts_of(const Plan& plan, const std::string& node);

}  // namespace penstock::engine
