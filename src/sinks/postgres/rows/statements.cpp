#include "sinks/postgres/rows/statements.h"

#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace penstock::sinks::pg {
namespace {

using postgres::ArrayParameter;

// `pattern` once for each column, with {0} as its quoted name.
std::string each_name(const std::vector<Table::Column>& columns, std::string_view pattern = "{0}") {
  return each(columns, [&](const Table::Column& column) {
    return fmt::format(fmt::runtime(pattern), quote_name(column.name));
  });
}

std::string conflict_action(const Table& table, const ConflictRule& rule) {
  const auto others = table.overwritten_columns();
  if (!rule.updates || others.empty()) return "DO NOTHING";
  // Leaving equal rows alone makes a replay cheap. Not every type that a user may choose has "=".
  const std::string_view comparable = table.same_types ? "" : "::text";
  std::string action =
      fmt::format("DO UPDATE SET {} WHERE ROW({}){} IS DISTINCT FROM ROW({}){}",
                  each_name(others, "{0} = excluded.{0}"), each_name(others, "stored.{0}"),
                  comparable, each_name(others, "excluded.{0}"), comparable);
  for (const auto& [column, comparison] : rule.conditions) {
    action += fmt::format(" AND excluded.{0} {1} stored.{0}", quote_name(column), comparison);
  }
  return action;
}

}  // namespace

Incoming::Incoming(const std::vector<Table::Column>& columns, Changes changes) {
  for (const Table::Column& column : columns)
    add(fmt::format("c{}", column.input_index), column, changes);
}

Incoming& Incoming::add(std::string_view name, const Table::Column& column, Changes changes) {
  ArrayParameter array(column.type);
  const Batch* batch = nullptr;
  std::shared_ptr<arrow::Array> values;
  for (const Change& change : changes) {
    if (std::exchange(batch, change.batch) != change.batch) {
      values = batch->rows->column(column.input_index);
    }
    array.append(*values, change.row);
  }
  names_.emplace_back(name);
  arrays_.push_back(std::move(array).finish());
  return *this;
}

Incoming& Incoming::add(std::string_view name, std::span<const std::int64_t> integers) {
  names_.emplace_back(name);
  arrays_.push_back(ArrayParameter::of_integers(integers));
  return *this;
}

Incoming& Incoming::add(std::string_view name, std::span<const std::string_view> texts) {
  names_.emplace_back(name);
  arrays_.push_back(ArrayParameter::of_texts(texts));
  return *this;
}

Incoming& Incoming::add_places(Changes changes, std::span<const std::int64_t> routes) {
  std::vector<std::string_view> sources;
  std::vector<std::int64_t> units;
  std::vector<std::int64_t> indexes;
  for (const Change& change : changes) {
    sources.emplace_back(change.batch->stream);
    units.push_back(change.position().unit);
    indexes.push_back(change.position().index);
  }
  add("source", sources).add("unit", units).add("unit_index", indexes);
  return add("route", routes);
}

std::string Incoming::relation() const {
  std::string arrays;
  for (std::size_t i = 1; i <= arrays_.size(); ++i)
    arrays += fmt::format("{}${}", i > 1 ? ", " : "", i);
  return fmt::format("unnest({}) WITH ORDINALITY AS incoming ({}, ordinal)", arrays,
                     fmt::join(names_, ", "));
}

std::string Incoming::stream() const {
  std::string columns;
  for (std::size_t i = 0; i < names_.size(); ++i) {
    columns += fmt::format("{}unnest(${}) AS {}", i > 0 ? ", " : "", i + 1, names_[i]);
  }
  return fmt::format("(SELECT {}) AS incoming", columns);
}

std::string same_key(const Table& table) {
  const auto equal = [](const Table::Column& column) {
    return fmt::format("stored.{} = {}", quote_name(column.name), column.incoming_as_stored());
  };
  return each(table.key_columns(), equal, " AND ");
}

std::string incoming_key(const Table& table) {
  return each(table.key_columns(), [](const Table::Column& column) {
    return column.incoming_as_stored() + column.stored.collate;
  });
}

std::string conflict_clause(const Table& table, const ConflictRule& rule) {
  return fmt::format("ON CONFLICT ({}) {}", quote_names(table.key), conflict_action(table, rule));
}

std::string copy_statement(const Table& table) {
  return fmt::format("COPY {} ({}) FROM STDIN (FORMAT binary)", table.name.quoted(),
                     each_name(table.columns));
}

std::string insert_statement(const Table& table, const Incoming& rows) {
  return fmt::format("INSERT INTO {} AS stored ({}) SELECT {} FROM {}", table.name.quoted(),
                     each_name(table.columns),
                     each(table.columns, [](const auto& column) { return column.incoming(); }),
                     rows.stream());
}

std::string upsert_statement(const Table& table, const ConflictRule& rule, const Incoming& rows,
                             bool watches_keys) {
  std::string returning;
  std::string strayed = "false";
  if (watches_keys) {
    returning = "RETURNING " + each_name(table.key_columns());
    strayed = fmt::format("EXISTS (TABLE written EXCEPT SELECT {} FROM {})", incoming_key(table),
                          rows.stream());
  }
  // The SELECT sees the table as it was before the INSERT. LIMIT keeps it on the index.
  return fmt::format(
      "WITH written AS ({} {} {}) SELECT EXISTS ("
      "SELECT FROM {}, LATERAL (SELECT FROM {} AS stored WHERE {} LIMIT 1) AS hit), {}",
      insert_statement(table, rows), conflict_clause(table, rule), returning, rows.stream(),
      table.name.quoted(), same_key(table), strayed);
}

std::string delete_statement(const Table& table, const Incoming& keys) {
  return fmt::format("DELETE FROM {} AS stored USING {} WHERE {}", table.name.quoted(),
                     keys.relation(), same_key(table));
}

}  // namespace penstock::sinks::pg
