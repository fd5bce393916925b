#include "sinks/postgres/aggregate/layout.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include <fmt/format.h>

#include "sinks/postgres/rows/rejection.h"

namespace penstock::sinks::pg::aggregate {

Layout::Layout(Spec spec, Table table) : spec_(std::move(spec)), table_(std::move(table)) {
  if (spec_.keeps == Keeps::kRows) {
    // A sum is NULL again once its last value is taken out.
    for (const Output& measure : std::vector(spec_.measures)) {
      if (measure.function == Function::kSum) spec_.measures.push_back({.input = measure.input});
    }
  }
  for (const Output& group : spec_.groups) {
    const StoredColumn& stored = table_.find(group.name)->stored;
    keys_.push_back({fmt::format("k{}", keys_.size()), group, stored.cast_name, stored.collate,
                     quote_name(group.name)});
  }
  for (const Output& measure : spec_.measures) {
    Field field{fmt::format("v{}", values_.size()), measure,
                measure.function == Function::kSum ? "numeric" : "bigint"};
    if (!measure.name.empty()) field.stored = quote_name(measure.name);
    if (!measure.adds()) {
      const StoredColumn& stored = table_.find(measure.name)->stored;
      field.type = stored.cast_name;
      if (!stored.collate.empty()) field.collate = R"( COLLATE "C")";
    }
    values_.push_back(std::move(field));
  }
  if (spec_.has(Function::kFirst))
    values_.push_back({"first_at", {.function = Function::kMin}, "bigint[]"});
  if (spec_.has(Function::kLast))
    values_.push_back({"last_at", {.function = Function::kMax}, "bigint[]"});
}

TableName Layout::own(std::string_view kind) const {
  return {table_.name.schema,
          fmt::format("{}{}_{}", postgres::kOwnTablePrefix, kind, spec_.suffix)};
}

std::vector<Layout::Field> Layout::sums() const {
  auto kept = values_;
  std::erase_if(kept, [](const Field& field) { return !field.output.adds(); });
  return kept;
}

std::vector<Layout::Field> Layout::shown() const {
  auto kept = values_;
  std::erase_if(kept, [](const Field& field) { return field.stored.empty(); });
  return kept;
}

std::string Layout::list(const std::vector<Field>& fields, std::string_view pattern,
                         std::string_view separator) {
  return each(
      fields,
      [&](const Field& field) {
        return fmt::format(fmt::runtime(pattern), field.name, fmt::arg("type", field.type),
                           fmt::arg("collate", field.collate), fmt::arg("stored", field.stored));
      },
      separator);
}

std::string Layout::same_group(std::string_view one, std::string_view other) const {
  return list(keys_, fmt::format("ARRAY[{}.{{0}}] = ARRAY[{}.{{0}}]", one, other), " AND ");
}

std::string Layout::is_stored_group(std::string_view other, std::string_view null_pattern) const {
  const auto condition = [&](const auto& pair) {
    const auto& [key, is_null] = pair;
    return is_null == 't'
               ? fmt::format("stored.{} IS NULL AND {}.{} IS NULL", key.stored, other, key.name)
               : fmt::format("stored.{} = {}.{}", key.stored, other, key.name);
  };
  return each(std::views::zip(keys_, null_pattern), condition, " AND ");
}

std::string Layout::select(const Partials& partials, std::string_view other) const {
  const auto key = [](const Field& field) {
    return fmt::format("{}::{}{} AS {}", field.output.input ? field.name : "'1'", field.type,
                       field.collate, field.name);
  };
  const auto value = [](const Field& field) {
    const bool is_sum = field.output.function == Function::kSum;
    return fmt::format("{}::{}{} AS {}",
                       is_sum ? fmt::format("nullif({}, '')", field.name) : field.name, field.type,
                       field.collate, field.name);
  };
  return fmt::format("SELECT {}, {}{}{} FROM {}", each(keys_, key), each(values_, value),
                     other.empty() ? "" : ", ", other, partials.columns.stream());
}

std::string Layout::folds() const {
  return each(values_, [](const Field& field) {
    switch (field.output.function) {
      case Function::kCount:
      case Function::kSum:
        return fmt::format("sum({0})::{1} AS {0}", field.name, field.type);
      case Function::kMin:
        return fmt::format("min({0}) AS {0}", field.name);
      case Function::kMax:
        return fmt::format("max({0}) AS {0}", field.name);
      case Function::kFirst:
        return fmt::format("(array_agg({0} ORDER BY first_at))[1] AS {0}", field.name);
      case Function::kLast:
        return fmt::format("(array_agg({0} ORDER BY last_at DESC))[1] AS {0}", field.name);
    }
    std::unreachable();
  });
}

std::string Layout::merged(const Field& field, std::string_view one, std::string_view other) {
  switch (field.output.function) {
    case Function::kCount:
    case Function::kSum:
      return fmt::format("coalesce({0} + {1}, {0}, {1})", one, other);
    case Function::kMin:
      return fmt::format("least({}{}, {})", one, field.collate, other);
    case Function::kMax:
      return fmt::format("greatest({}{}, {})", one, field.collate, other);
    case Function::kFirst:
      return fmt::format("CASE WHEN excluded.first_at < t.first_at THEN {} ELSE {} END", other,
                         one);
    case Function::kLast:
      return fmt::format("CASE WHEN excluded.last_at >= t.last_at THEN {} ELSE {} END", other, one);
  }
  std::unreachable();
}

std::string Layout::merge_into_totals(const std::vector<Field>& fields,
                                      std::string_view from) const {
  const auto assignment = [](const Field& field) {
    return fmt::format("{} = {}", field.name,
                       merged(field, "t." + field.name, "excluded." + field.name));
  };
  return fmt::format(
      "INSERT INTO {0} AS t ({1}, {2}) SELECT {1}, {2} FROM {3} ON CONFLICT ({4}) DO UPDATE SET "
      "{5}",
      totals().quoted(), list(keys_), list(fields), from, group_index(), each(fields, assignment));
}

Result<> Layout::publish(Connection& connection, const std::string& with,
                         const std::vector<postgres::Parameter>& parameters,
                         std::stop_token stop) const {
  const auto values = shown();
  // Not every type has "=".
  const Reply emptied = TRY(connection.execute(
      fmt::format(
          "{0}, written AS (INSERT INTO {1} AS stored ({2}, {3}) SELECT {4}, {5} FROM totals "
          "WHERE v0 > 0 ON CONFLICT ({2}) DO UPDATE SET ({3}) = ROW({6}) "
          "WHERE ROW({7})::text <> ROW({6})::text) "
          "SELECT DISTINCT concat({8}) FROM totals WHERE coalesce(v0, 0) = 0",
          with, table_.name.quoted(), list(keys_, "{stored}"), list(values, "{stored}"),
          list(keys_), list(values), list(values, "excluded.{stored}"),
          list(values, "stored.{stored}"), list(keys_, "{0} IS NULL")),
      parameters, stop));
  for (int row = 0; row < emptied.size(); ++row) {
    TRY(connection.execute(
        fmt::format(
            "{} DELETE FROM {} AS stored USING totals WHERE coalesce(totals.v0, 0) = 0 AND {}",
            with, table_.name.quoted(), is_stored_group("totals", emptied.text(row, 0))),
        parameters, stop));
  }
  return {};
}

Result<> Layout::check_groups(const Partials& partials) const {
  for (const std::string& pattern : partials.null_patterns) {
    if (spec_.takes_null_groups || !pattern.contains('t')) continue;
    return reject(
        fmt::format("the group column '{}' is NULL, and the table's key cannot hold that",
                    spec_.groups[pattern.find('t')].name),
        fmt::format("give it a value with coalesce in SQL, or replace the table's key with UNIQUE "
                    "NULLS NOT DISTINCT ({})",
                    quote_names(table_.key)));
  }
  return {};
}

Result<> Layout::begin(Connection& connection, std::stop_token stop) const {
  // The statistics of tables that change so fast are always stale.
  TRY(connection.execute(fmt::format("SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = "
                                     "off; SET LOCAL enable_mergejoin = off; {}",
                                     spec_.is_shared ? lock_statement(table_.name) : ""),
                         {}, stop));
  return {};
}

std::string lock_statement(const TableName& table) {
  return fmt::format(
      "SELECT pg_advisory_xact_lock(hashtextextended({}, 0))",
      quote_literal(fmt::format("{}aggregate {}", postgres::kOwnTablePrefix, table.quoted())));
}

}  // namespace penstock::sinks::pg::aggregate
