#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "connector/node_types.h"
#include "sinks/postgres/rows/table.h"

namespace penstock::sinks::pg::aggregate {

// Of Penstock's own tables beside an aggregate table.
inline constexpr std::int64_t kFormatVersion = 1;

enum class Function : std::uint8_t { kCount, kSum, kMin, kMax, kFirst, kLast };

// A column of the aggregate table, or a count that only Penstock keeps.
struct Output {
  std::string name;  // Empty for the latter.
  // Empty for a count of rows, and for the stand-in key of a table without groups.
  std::optional<Table::Column> input;
  Function function = Function::kCount;  // Not of a group.
  // Whether values that are ordered here have that order in the table's column too.
  bool keeps_order = true;

  bool adds() const { return function == Function::kCount || function == Function::kSum; }
  bool is_extreme() const { return function == Function::kMin || function == Function::kMax; }
};

// What Penstock stores of final rows, besides the aggregate table. The numbers are stored.
enum class Keeps : std::uint8_t {
  kNothing = 0,
  kTotals = 1,  // Those of each group, exactly, and the places of its first and last rows.
  kRows = 2,    // Each row, so that it can be taken out again.
};

// What a `postgres_aggregate` sink computes.
struct Spec {
  // Both are sorted by name, as their places number the columns of Penstock's own tables.
  std::vector<Output> groups;
  std::vector<Output> measures;        // The first counts a group's rows.
  std::vector<std::string> group_key;  // The groups' inputs, in the order of the table's index.
  std::vector<std::string> row_key;    // By it, updates and deletes find their rows.
  std::string typed_row_key;
  Keeps keeps = Keeps::kNothing;
  std::string columns_sql;  // What goes between the brackets of CREATE TABLE.

  // These are known once the table has been looked at.
  std::string suffix;          // Of the names of Penstock's own tables.
  bool merges_groups = false;  // Values that differ here may be one group there.
  bool takes_null_groups = true;
  bool is_shared = false;  // With the other partitions of a topic.

  bool has(Function function) const;
  // The input's columns by which rows go to writers. Empty if there must be only one.
  std::vector<std::string> routing_key() const;
  // Totals that were made under another cannot be continued.
  std::string definition() const;
  // What the sink's position stores of all this.
  std::string rule() const;
};

// Reads `group_by` and `aggregate`, and gives `table` their columns.
Spec read_spec(const connector::NodeContext& node, const connector::SinkInput& input, Table& table);

}  // namespace penstock::sinks::pg::aggregate
