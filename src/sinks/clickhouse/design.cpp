#include "sinks/clickhouse/design.h"

#include <algorithm>

#include <arrow/type.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/batch.h"
#include "sinks/clickhouse/column_type.h"
#include "sinks/clickhouse/syntax.h"

namespace penstock::sinks::clickhouse {

std::string Design::quoted_name() const { return quote_name(database) + "." + quote_name(table); }

bool Design::is_key(std::string_view column) const { return std::ranges::contains(key, column); }

std::vector<std::string> Design::own_columns() const {
  std::vector<std::string> names;
  if (mode != Mode::kMutating) names.emplace_back(kDeletedColumn);
  if (mode == Mode::kByTime) names.emplace_back(kTimeColumn);
  return names;
}

std::vector<std::string> Design::engine_arguments() const {
  if (mode == Mode::kMutating) return {};
  return {version, std::string(kDeletedColumn)};
}

std::string Design::definition_of(const std::string& column) const {
  if (const auto given = overrides.find(column); given != overrides.end()) return given->second;
  const auto field = input->GetFieldByName(column);
  if (!field) return column == kDeletedColumn ? "UInt8" : "DateTime DEFAULT now()";
  const bool is_version = mode == Mode::kByVersion && column == version;
  return type_for(*field->type(), field->nullable() && !is_key(column) && !is_version);
}

std::string Design::create_statement() const {
  std::vector<std::string> columns = input->field_names();
  std::erase(columns, kOperationColumn);
  for (std::string& name : own_columns()) columns.push_back(std::move(name));
  for (std::string& column : columns) column = quote_name(column) + " " + definition_of(column);
  return fmt::format(
      "CREATE TABLE IF NOT EXISTS {} ({}) ENGINE = ReplacingMergeTree({}) {}ORDER BY ({})",
      quoted_name(), fmt::join(columns, ", "), quote_names(engine_arguments()),
      mode == Mode::kMutating ? fmt::format("PRIMARY KEY ({}) ", quote_names(key)) : "",
      quote_names(key));
}

}  // namespace penstock::sinks::clickhouse
