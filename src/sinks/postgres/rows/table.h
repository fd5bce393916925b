#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <arrow/type_fwd.h>
#include <fmt/format.h>

#include "postgres/binary_format.h"
#include "sinks/postgres/client.h"
#include "sinks/postgres/rows/conflict_rule.h"

namespace penstock::sinks::pg {

using StoredColumn = postgres::TableDescription::Column;

// What a value must keep to, if its column is to store it unchanged.
struct Limit {
  enum class Kind : std::uint8_t {
    kNone,
    kPlaces,  // After the point.
    kFloat,
    kDouble,
    kMicros,  // A time is a multiple of them.
    kCharacters,
    kBytes,
  };

  static constexpr std::int64_t kAnyPlaces = 16'383;  // Those of a NUMERIC without a scale.

  Kind kind = Kind::kNone;
  std::int64_t size = 0;
  std::string wider_type;  // One that has no such limit.
  bool by_text = false;  // Whether the value reaches its column as the number that its text spells.
};

// A sink's table. Statements call it `stored`, and the rows that they are given `incoming`.
struct Table {
  struct Column {
    std::string name;
    int input_index;  // Among the columns of the rows.
    std::shared_ptr<arrow::DataType> input_type;
    postgres::ColumnType type;
    // These are known once the table exists.
    StoredColumn stored;
    Limit limit;

    std::string incoming() const {
      return fmt::format("incoming.c{}{}", input_index, limit.by_text ? "::text::numeric" : "");
    }
    std::string incoming_as_stored() const { return incoming() + "::" + stored.cast_name; }
  };

  TableName name;
  std::vector<Column> columns;
  std::vector<std::string> key;  // Empty: plain inserts.
  ConflictRule rule;
  bool deduplicate = true;  // Whether only the outcome of a key's rows in a commit is sent.

  std::int64_t oid = 0;
  // False for a table that its user gave other types. Rows then go through INSERT, which converts.
  bool same_types = true;
  bool accepts_copy = true;
  bool key_is_pending = false;
  bool can_undo = true;  // A view has neither a key nor row addresses.
  std::vector<std::string> partitioned_by;
  // In a table for revisions, which also has their `rule`: the columns that they overwrite.
  std::optional<std::vector<std::string>> revised_columns;

  // Every column but `_gs_op`.
  static std::vector<Column> columns_of(const arrow::Schema& schema);
  const Column* find(std::string_view column) const;
  std::vector<Column> key_columns() const;
  std::vector<Column> other_columns() const;
  // Those that a row which replaces another overwrites.
  std::vector<Column> overwritten_columns() const;
  Table for_revisions(const connector::Revision::Columns& revised) const;

  // Whether history may write a key after a later block has.
  bool takes_late_rows() const { return !rule.conditions.empty() || other_columns().empty(); }

  // Whether keys that differ here may be one key there.
  bool merges_keys() const;

  // What goes between the brackets of CREATE TABLE.
  std::string definition() const;
  // The ALTER TABLE that adds the columns which `existing` lacks; empty if it lacks none.
  std::string additions(const postgres::TableDescription& existing) const;
  // The ALTER TABLE that gives a column another type.
  std::string retyping(const Column& column, std::string_view type) const;
  // The failure for a column whose type holds none of its values.
  std::unexpected<Error> never_holds(const Column& column) const;
};

// Adapts `wanted` to the table of that name that exists, or says how to make that table fit.
Result<Table> fit_to_existing(Table wanted, const std::vector<std::string>& upstream_key,
                              const postgres::TableDescription& existing);

// The SQL that `text` makes of each item, joined.
template <class Items, class Text>
std::string each(const Items& items, Text text, std::string_view separator = ", ") {
  std::string joined;
  for (const auto& item : items) {
    if (!joined.empty()) joined += separator;
    joined += text(item);
  }
  return joined;
}

}  // namespace penstock::sinks::pg
