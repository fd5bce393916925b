#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "lookup/columns.h"
#include "postgres/catalog.h"

namespace penstock::lookup::pg {

// Where a dynamic table's keys are, and pieces of SQL about them. The table's alias is `t`.
struct Layout {
  postgres::TableName name;
  std::string column;
  std::string time_column;
  bool ignore_case = false;
  std::string from_column;  // Has the first block of each key. Empty if there is none.
  Columns columns;

  std::string from() const { return name.quoted() + " AS t"; }
  // The row's key as it is stored, and as `ignore_case` has it. Both compare byte for byte.
  std::string stored_key() const;
  std::string key() const;

  // A column's value as text that no setting of the session changes; and all of them, each after a
  // comma.
  static std::string text_of(const Column& column);
  std::string values() const;
  // The stored key and the values as one text, and what Contents::checksum adds up.
  std::string row_text() const;
  std::string row_hash() const;

  // Conditions that use the table's index: the row has this key, or one of an array of keys.
  // Other spellings of an address take a KeySearch.
  std::string has(std::string_view text) const;
  std::string has_exactly(std::string_view text) const;
  std::string has_one_of(std::string_view array) const;

  // One of Penstock's own tables in the same schema.
  postgres::TableName beside(std::string_view suffix) const;
};

// For a table without columns, the `row_hash` of a stored key.
std::string hash_of(std::string_view text);
// Reads a hash, or a sum of hashes, modulo 2^64.
std::uint64_t parse_hash(std::string_view digits);

}  // namespace penstock::lookup::pg
