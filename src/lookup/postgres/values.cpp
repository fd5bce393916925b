#include "lookup/postgres/values.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include <arrow/type.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "postgres/binary_format.h"
#include "postgres/type_oids.h"

namespace penstock::lookup::pg {
namespace {

namespace oid = postgres::oid;
using postgres::quote_name;

bool can_read_as(const Column& column, postgres::TypeOid stored) {
  const auto is = [&](std::initializer_list<postgres::TypeOid> types) {
    return std::ranges::contains(types, stored);
  };
  switch (column.type->id()) {
    case arrow::Type::STRING:  // The text of a time depends on the session.
      return !is({oid::kDate, oid::kTimestamp, oid::kTimestampTz, oid::kInterval});
    case arrow::Type::BOOL:
      return is({oid::kBool});
    case arrow::Type::INT16:
      return is({oid::kInt2});
    case arrow::Type::INT32:
      return is({oid::kInt2, oid::kInt4});
    case arrow::Type::INT64:
      return is({oid::kInt2, oid::kInt4, oid::kInt8});
    case arrow::Type::FLOAT:
      return is({oid::kInt2, oid::kFloat4});
    case arrow::Type::DOUBLE:
      return is({oid::kInt2, oid::kInt4, oid::kFloat4, oid::kFloat8});
    case arrow::Type::DATE32:
      return is({oid::kDate});
    case arrow::Type::TIMESTAMP:
      return is({is_zoned(column) ? oid::kTimestampTz : oid::kTimestamp});
    default:
      return is({oid::kInt2, oid::kInt4, oid::kInt8, oid::kNumeric});
  }
}

}  // namespace

std::string values_in(const postgres::Reply& reply, int row, int first, std::size_t count) {
  std::string packed;
  for (int column = first; std::cmp_less(column - first, count); ++column)
    pack(packed, reply.is_null(row, column) ? Value() : reply.text(row, column));
  return packed;
}

std::string rows_of(const Layout& layout, const KeySearch& search, Keys keys,
                    std::vector<postgres::Parameter>& parameters) {
  return fmt::format("(SELECT DISTINCT key, stored FROM ({}) f) f JOIN {} ON {}",
                     search.rows(keys, parameters), layout.from(), layout.has_exactly("f.stored"));
}

Result<std::vector<KeyChange>> find_values(postgres::Connection& connection, const Layout& layout,
                                           const KeySearch& search, Keys keys,
                                           std::stop_token stop) {
  std::vector<KeyChange> found;
  // Without an index, each query reads the whole table.
  const std::size_t most = search.uses_index() ? kKeysPerLookup : keys.size() + 1;
  for (const Keys some : keys | std::views::chunk(static_cast<std::ptrdiff_t>(most))) {
    std::vector<postgres::Parameter> parameters;
    const std::string from = rows_of(layout, search, some, parameters);
    const postgres::Reply rows =
        TRY(connection.execute(fmt::format("SELECT f.key, {}{} FROM {} ORDER BY 1",
                                           layout.row_hash(), layout.values(), from),
                               parameters, stop));
    for (int row = 0; row < rows.size(); ++row) {
      const std::uint64_t hash = parse_hash(rows.text(row, 1));
      if (row > 0 && found.back().key == rows.text(row, 0)) {
        found.back().hash += hash;
        found.back().values = kSeveralRows;
      } else {
        found.push_back({std::string(rows.text(row, 0)),
                         {Presence::kAlways},
                         hash,
                         values_in(rows, row, 2, layout.columns.size())});
      }
    }
  }
  return found;
}

Result<> check_columns(const Layout& layout, const postgres::TableDescription& table) {
  const std::string name = layout.name.quoted();
  for (const Column& column : layout.columns) {
    const auto* stored = table.find(column.name);
    if (stored == nullptr) {
      return fail(fmt::format("the table {} has no column '{}'", name, column.name),
                  fmt::format("take it out of 'columns', or run ALTER TABLE {} ADD COLUMN {} {};",
                              name, quote_name(column.name), column.declared));
    }
    if (can_read_as(column, stored->base_type)) continue;
    return fail(fmt::format("the column '{}' of {} is {}, but 'columns' says {}", column.name, name,
                            stored->type_name, column.declared),
                "declare the type that it has");
  }
  return {};
}

Result<> check_keys_occur_once(postgres::Connection& connection, const Layout& layout,
                               std::stop_token stop) {
  if (layout.columns.empty() || !TRY(postgres::exists(connection, layout.name, stop))) return {};
  const postgres::Reply repeated = TRY(connection.execute(
      fmt::format("SELECT {} FROM {} WHERE {} IS NOT NULL GROUP BY 1 HAVING count(*) > 1 LIMIT 1",
                  KeySearch::normal_form(layout), layout.from(), layout.stored_key()),
      {}, stop));
  return repeated.size() == 0 ? Result<>() : repeated_key(repeated.text(0, 0));
}

SentEntries SentEntries::of(const Entries& entries, const postgres::TableDescription& table,
                            std::vector<postgres::Parameter>& parameters) {
  parameters.push_back(postgres::ArrayParameter::of_texts(entries.keys));
  std::string arrays = fmt::format("${}", parameters.size());
  std::string names;
  SentEntries sent;
  for (std::size_t i = 0; i < entries.columns.size(); ++i) {
    std::vector<Value> values;
    for (const std::string& packed : entries.values) values.push_back(unpack(packed, i));
    parameters.push_back(postgres::ArrayParameter::of_optional_texts(values));
    arrays += fmt::format(", ${}", parameters.size());
    names += fmt::format(", c{}", i);
    const auto* column = table.find(entries.columns[i]);
    sent.columns.push_back(quote_name(entries.columns[i]));
    sent.values.push_back(
        fmt::format("n.c{}::{}", i, column != nullptr ? column->cast_name : "text"));
  }
  sent.relation = fmt::format("unnest({}) WITH ORDINALITY n (key{}, place)", arrays, names);
  return sent;
}

}  // namespace penstock::lookup::pg
