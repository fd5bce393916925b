#pragma once

// The SQL that writes changes to a sink's table.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sinks/postgres/rows/changes.h"
#include "sinks/postgres/rows/table.h"

namespace penstock::sinks::pg {

// Rows as a statement's parameters, an array for each column.
class Incoming {
 public:
  Incoming() = default;
  Incoming(const std::vector<Table::Column>& columns, Changes changes);

  Incoming& add(std::string_view name, const Table::Column& column, Changes changes);
  Incoming& add(std::string_view name, std::span<const std::int64_t> integers);
  Incoming& add(std::string_view name, std::span<const std::string_view> texts);
  // Adds `source`, `unit`, `unit_index` and `route`.
  Incoming& add_places(Changes changes, std::span<const std::int64_t> routes);

  // For FROM: the relation `incoming`, whose rows `ordinal` numbers from 1.
  std::string relation() const;
  // The same rows in order, without `ordinal`. The server need not store them all before the first.
  std::string stream() const;
  const std::vector<postgres::Parameter>& parameters() const { return arrays_; }

 private:
  std::vector<std::string> names_;
  std::vector<postgres::Parameter> arrays_;
};

// True where `stored` has the key of `incoming`.
std::string same_key(const Table& table);

// The key of `incoming` as the table compares it, as a list of values.
std::string incoming_key(const Table& table);

std::string conflict_clause(const Table& table, const ConflictRule& rule);
std::string copy_statement(const Table& table);
std::string insert_statement(const Table& table, const Incoming& rows);
// Selects whether any of the keys existed and, with `watches_keys`, whether a row went to another
// key. `rule` may differ from the table's.
std::string upsert_statement(const Table& table, const ConflictRule& rule, const Incoming& rows,
                             bool watches_keys = false);
std::string delete_statement(const Table& table, const Incoming& keys);

}  // namespace penstock::sinks::pg
