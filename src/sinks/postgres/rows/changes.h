#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/batch.h"
#include "sinks/postgres/rows/conflict_rule.h"

namespace penstock::sinks::pg {

// One row of a commit. It points into its batch.
struct Change {
  const Batch* batch;
  std::int32_t row;
  bool deletes;          // By `_gs_op`.
  bool revises = false;  // It is part of a Revision, and follows the changes that are not.

  Position position() const { return batch->positions[row]; }
};

using Changes = std::span<const Change>;

std::vector<Change> changes_of(std::span<const Batch> batches);
std::vector<Change> pick(Changes changes, std::span<const std::size_t> indexes);

// The indexes of each key's changes, ascending. Keys are sorted, so that two transactions lock the
// rows that they share in the same order.
using KeyGroups = std::vector<std::vector<std::size_t>>;
KeyGroups group_by_key(Changes changes, const std::vector<std::string>& key);

// Each change's route, as the engine computed it to choose the writer.
std::vector<std::int64_t> routes_of(Changes changes, const std::vector<std::string>& key);

// Indexes of changes to apply together: deletes, then writes, with a key at most once in each.
struct Round {
  std::vector<std::size_t> deletes;
  std::vector<std::size_t> writes;
};

// The round that leaves the table as applying the changes one by one would. In `ranks`, a change
// has its index as its number, and the stored row of a group has `changes.size()` plus the group's.
Round net_round(Changes changes, const KeyGroups& groups, const ConflictRule& rule,
                const Ranks& ranks);
// Rounds that hold every change: each key's first, then each key's second, and so on.
std::vector<Round> all_rounds(Changes changes, const KeyGroups& groups);

}  // namespace penstock::sinks::pg
