#include "sinks/clickhouse/table.h"

#include <algorithm>
#include <array>

#include <arrow/type.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <simdjson.h>

#include "base/batch.h"
#include "sinks/clickhouse/row_binary.h"
#include "sinks/clickhouse/syntax.h"
#include "sql/types.h"

namespace penstock::sinks::clickhouse {
namespace {

using Kind = ColumnType::Kind;

constexpr std::string_view kOrAnother = "or name another table";

// One row of two arrays, which are empty if there is no such table.
constexpr std::string_view kDescribe =
    "SELECT (SELECT groupArray([toString(uuid), if(engine_full = '', engine, engine_full),"
    " sorting_key]) FROM system.tables WHERE database = {0} AND name = {1}),"
    " (SELECT groupArray([name, type, default_kind, toString(is_in_sorting_key),"
    " toString(is_in_partition_key)]) FROM system.columns WHERE database = {0} AND table = {1})";

template <std::size_t kCount>
Result<std::vector<std::array<std::string, kCount>>> read_records(
    simdjson::simdjson_result<simdjson::dom::element> element) {
  const auto malformed = [] { return fail("the server's description of the table is malformed"); };
  simdjson::dom::array list;
  if (element.get(list) != simdjson::SUCCESS) return malformed();
  std::vector<std::array<std::string, kCount>> records;
  for (const simdjson::dom::element item : list) {
    auto& record = records.emplace_back();
    for (std::size_t place = 0; place < kCount; ++place) {
      std::string_view text;
      if (item.at(place).get(text) != simdjson::SUCCESS) return malformed();
      record[place] = text;
    }
  }
  return records;
}

Result<> check_engine(const Table& table, const Design& design) {
  const Call engine = leading_call(table.engine);
  std::vector<std::string> arguments;
  for (const std::string_view argument : engine.arguments) {
    // The strings are a replicated table's path and replica.
    if (!argument.starts_with('\'')) arguments.push_back(unquote(argument));
  }
  if (engine.name.ends_with("ReplacingMergeTree") && arguments == design.engine_arguments()) {
    return {};
  }
  return fail(
      fmt::format("its engine is {}({}), but this sink needs ReplacingMergeTree({})", engine.name,
                  fmt::join(arguments, ", "), fmt::join(design.engine_arguments(), ", ")),
      fmt::format("set append_only_mode and version_column_name to match the table, {}",
                  kOrAnother));
}

// The server keeps any brackets that the table's author wrote.
void add_sorting_terms(std::string_view list, std::vector<std::string>& terms) {
  for (std::string_view item : split_list(list).value_or(std::vector<std::string_view>())) {
    if (item.ends_with(" DESC")) item = item.substr(0, item.rfind(' '));
    if (item.starts_with('(') && item.ends_with(')')) {
      add_sorting_terms(item.substr(1, item.size() - 2), terms);
    } else {
      terms.push_back(unquote(item));
    }
  }
}

Result<> check_keys(const Table& table, const Design& design) {
  std::vector<std::string> sorted_by;
  add_sorting_terms(table.sorting_key, sorted_by);
  for (const std::string& name : design.key) {
    if (std::ranges::contains(sorted_by, name)) continue;
    return fail(fmt::format("its ORDER BY ({}) lacks the key column '{}', so rows with different "
                            "keys would replace each other",
                            table.sorting_key, name),
                fmt::format("set primary_key to the table's ORDER BY, {}", kOrAnother));
  }
  for (const Column& column : table.columns) {
    if (!column.is_in_sorting_key && !column.is_in_partition_key) continue;
    const bool is_input = design.input->GetFieldByName(column.name) != nullptr;
    if (design.is_key(column.name) || (design.key_names_a_block && is_input)) continue;
    return fail(fmt::format("its {} uses the column '{}', which is not in primary_key, so a key's "
                            "rows might not replace each other",
                            column.is_in_sorting_key ? "ORDER BY" : "PARTITION BY", column.name),
                fmt::format("{}{}", is_input ? "add the column to primary_key, " : "remake it, ",
                            kOrAnother));
  }
  return {};
}

Result<const Column*> writable(const Table& table, const Design& design, const std::string& name) {
  const Column* column = table.find(name);
  if (column == nullptr) {
    return fail(fmt::format("it has no column '{}'", name),
                fmt::format("run ALTER TABLE {} ADD COLUMN {} {}", design.quoted_name(),
                            quote_name(name), design.definition_of(name)));
  }
  if (!column->is_computed) return column;
  return fail(fmt::format("its column '{}' is computed, and cannot be written", name),
              "leave the column out of the SQL, or make it an ordinary one");
}

Result<> check_columns(const Table& table, const Design& design) {
  for (const auto& field : design.input->fields()) {
    if (field->name() == kOperationColumn) continue;
    const ColumnType& type = TRY(writable(table, design, field->name()))->type;
    if (const auto fits = check_conversion(*field, type); !fits) {
      return fail(fits.error().message,
                  fmt::format("{}: ALTER TABLE {} MODIFY COLUMN {} {}", fits.error().hint,
                              design.quoted_name(), quote_name(field->name()),
                              type_for(*field->type(), type.is_nullable)));
    }
    if (design.mode != Mode::kByTime && design.is_key(field->name()) && !type.children.empty()) {
      return fail(fmt::format("rows cannot be deleted by the column '{}', which is {}",
                              field->name(), type.text),
                  "use a primary_key of plain values");
    }
  }
  for (const std::string& name : design.own_columns()) {
    const ColumnType& type = TRY(writable(table, design, name))->type;
    TRY(check_conversion(*arrow::field(name, arrow::int64()), type));
  }
  return {};
}

}  // namespace

Result<std::optional<Table>> Table::describe(const Client& client, const Design& design,
                                             std::stop_token stop) {
  const std::string row = TRY(client.select_row(
      fmt::format(kDescribe, quote_text(design.database), quote_text(design.table)), stop));
  simdjson::dom::parser parser;
  const auto parts = parser.parse(row);
  const auto tables = TRY(read_records<3>(parts.at(0)));
  const auto records = TRY(read_records<5>(parts.at(1)));
  if (tables.empty() || records.empty()) return std::nullopt;
  Table table{tables[0][0], tables[0][1], tables[0][2]};
  for (const auto& [name, type, fill, sorts, partitions] : records) {
    table.columns.push_back({name, type, ColumnType::parse(type),
                             fill == "MATERIALIZED" || fill == "ALIAS", sorts == "1",
                             partitions == "1"});
  }
  return table;
}

const Column* Table::find(std::string_view name) const {
  const auto found = std::ranges::find(columns, name, &Column::name);
  return found == columns.end() ? nullptr : &*found;
}

Result<> Table::check(const Design& design) const {
  return during(check_engine(*this, design)
                    .and_then([&] { return check_columns(*this, design); })
                    .and_then([&] { return check_keys(*this, design); }),
                [&] { return "table " + design.shown_name(); });
}

Result<> check_conversion(const arrow::Field& field, const ColumnType& type) {
  if (can_convert(*field.type(), type)) return {};
  return fail(fmt::format("the column '{}' is {}, which cannot be written as {}", field.name(),
                          sql::type_name(field.type()), type.text),
              fmt::format("{}give the column the type {}",
                          type.holds(Kind::kUnknown) ? "" : "convert it in SQL, or ",
                          type_for(*field.type(), false)));
}

}  // namespace penstock::sinks::clickhouse
