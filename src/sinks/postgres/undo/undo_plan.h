#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/batch.h"
#include "sinks/postgres/rows/conflict_rule.h"

namespace penstock::sinks::pg {

// A journal entry of a table with a key. An image that it lacks is empty.
struct Entry {
  std::int64_t route;
  std::int64_t step;
  std::int64_t number;
  std::string_view source;
  Position position;
  bool deletes;
  bool orphaned;
  std::string_view key;
  std::string_view old_row;  // In a key's first entry of a step: the row that the step found.
  std::string_view new_row;  // The row to write, or the row that was deleted.
  std::string_view written;  // The sink's columns at the time.
  // The row may have changed what later rows leave alone, or have taken effect against the rule.
  bool leaves_traces = false;
  bool revises = false;  // It went by the rule for revisions.
};

// The images of the entry at an index are numbered thus, in ranks too.
constexpr std::size_t new_row_number(std::size_t index) { return 2 * index; }
constexpr std::size_t old_row_number(std::size_t index) { return (2 * index) + 1; }

// What makes the table and the journal as they would be had the orphans never been written.
struct UndoPlan {
  std::vector<std::string_view> deletes;  // Keys. These go first.
  std::vector<std::string_view> updates;
  std::vector<std::string_view> inserts;
  // For each insert, the deleted row whose other columns come back with it.
  std::vector<std::string_view> revived;
  std::vector<std::string_view> reinserted;  // The inserts that the table has held before.
  std::vector<Entry> entries;                // In place of those given.
  std::deque<std::string> merged;            // Images that the plan has put together.
};

// `entries` are sorted by key and then by number. Each key's begin with a step and go to the end.
UndoPlan plan_undo(std::span<const Entry> entries, const ConflictRule& rule, const Ranks& ranks);

}  // namespace penstock::sinks::pg
