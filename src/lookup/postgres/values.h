#pragma once

// Reads and writes the further columns of a table in Postgres.

#include <stop_token>
#include <string>
#include <vector>

#include "lookup/postgres/key_search.h"

namespace penstock::lookup::pg {

// Packs a reply's last `count` columns, the first of which is `first`.
std::string values_in(const postgres::Reply& reply, int row, int first, std::size_t count);

// For FROM: the rows `t` of the keys, with `f.key` and `f.stored`. It adds its parameters.
std::string rows_of(const Layout& layout, const KeySearch& search, Keys keys,
                    std::vector<postgres::Parameter>& parameters);

// One for each key that is there, with its values and hash.
Result<std::vector<KeyChange>> find_values(postgres::Connection& connection, const Layout& layout,
                                           const KeySearch& search, Keys keys,
                                           std::stop_token stop);

// Fails if the table lacks a declared column, or has it with values of another kind.
Result<> check_columns(const Layout& layout, const postgres::TableDescription& table);
Result<> check_keys_occur_once(postgres::Connection& connection, const Layout& layout,
                               std::stop_token stop);

// Entries as a statement's parameters.
struct SentEntries {
  std::string relation;              // For FROM: `n`, with `key`, `place` from 1, and the values.
  std::vector<std::string> columns;  // Quoted.
  std::vector<std::string> values;   // For each, its value in `n`, with the type that it has.

  // The keys become the next parameter.
  static SentEntries of(const Entries& entries, const postgres::TableDescription& table,
                        std::vector<postgres::Parameter>& parameters);
};

}  // namespace penstock::lookup::pg
