#include "sinks/postgres/aggregate/spec.h"

#include <algorithm>
#include <array>
#include <utility>

#include <arrow/type.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <re2/re2.h>

#include "base/text/text.h"
#include "sql/types.h"

namespace penstock::sinks::pg::aggregate {
namespace {

using config::Key;
using config::Kind;
using config::Use;

constexpr std::size_t kMostGroupColumns = 16;  // An index of Postgres takes 32.
constexpr std::size_t kMostAggregates = 200;
constexpr std::string_view kStandInKey = "key";

constexpr Key kFromKey{"from", Kind::kText, Use::kOptional, "the input's column"};
constexpr Key kTypeKey{"type", Kind::kText, Use::kOptional, "the column's type in Postgres"};
constexpr std::array kGroupKeys{kFromKey, kTypeKey};
constexpr std::array kMeasureKeys{
    Key{"fn", Kind::kChoice, Use::kRequired, "sum, count, avg, min, max, first or last",
        "sum count avg min max first last"},
    kFromKey, kTypeKey};
constexpr auto kFunctionNames =
    std::to_array<std::string_view>({"count", "sum", "min", "max", "first", "last"});

// It goes into statements as it is written.
bool is_type_name(std::string_view text) {
  static const RE2 name(R"((?i)([a-z_]\w*\.)?[a-z_]\w*( +(precision|varying))?)"
                        R"(( *\( *\d+ *(, *-?\d+ *)?\))?( +with(out)? +time +zone)?)");
  return RE2::FullMatch(text, name);
}

bool is_ordered(const sql::Type& type) {
  return sql::is_number(type) || sql::is_text(type) || type->id() == arrow::Type::TIMESTAMP ||
         type->id() == arrow::Type::DATE32 || arrow::is_time(type->id());
}

Table::Column counter() {
  return {"", -1, arrow::int64(), postgres::ColumnType::of(*arrow::int64())};
}

// A value's route, and the text by which a row is found again, depend on its type.
std::string typed_name(const Table::Column& column) {
  const sql::Type& type = column.input_type;
  return fmt::format("{:?}:{}", column.name,
                     sql::is_integer(type) ? "integer" : sql::type_name(type));
}

class SpecReader {
 public:
  SpecReader(const connector::NodeContext& node, const connector::SinkInput& input, Table& table)
      : node_(node), input_(input), table_(table) {
    if (input.schema) inputs_ = Table::columns_of(*input.schema);
  }

  Spec read() && {
    for (const auto& entry : entries("group_by", kMostGroupColumns)) read_group(entry);
    if (table_.columns.empty()) {
      add_column(spec_.groups, {std::string(kStandInKey)}, "INTEGER", node_.settings.where());
    }
    for (const Table::Column& column : table_.columns) table_.key.push_back(column.name);
    const auto measures = entries("aggregate", kMostAggregates);
    for (const auto& entry : measures) read_measure(entry);
    if (measures.empty() && node_.settings.yaml("aggregate") != nullptr) {
      node_.diagnostics.error(node_.settings.span("aggregate"), "'aggregate' is empty",
                              "add an entry, such as `transfers: {fn: count}`");
    }
    spec_.measures.emplace_back();
    std::ranges::sort(spec_.groups, {}, &Output::name);
    std::ranges::sort(spec_.measures, {}, &Output::name);
    spec_.columns_sql += fmt::format("UNIQUE NULLS NOT DISTINCT ({})", quote_names(table_.key));
    choose_what_to_keep();
    return std::move(spec_);
  }

 private:
  std::span<const config::YamlEntry> entries(std::string_view key, std::size_t most) const {
    const config::Yaml* map = node_.settings.yaml(key);
    if (map == nullptr) return {};
    if (map->entries.size() > most) {
      node_.diagnostics.error(node_.settings.span(key),
                              fmt::format("'{}' has over {} entries", key, most));
    }
    return map->entries;
  }

  std::optional<config::Settings> options_of(const config::YamlEntry& entry,
                                             std::span<const Key> keys) const {
    using enum config::Yaml::Kind;
    const std::string owner = fmt::format("column '{}'", entry.key.value);
    if (entry.value.kind == kMap || entry.value.kind == kNull)
      return config::Settings::read(entry.value, keys, owner, entry.key.span, node_.diagnostics);
    node_.diagnostics.error(entry.key.span, owner + " needs a map",
                            fmt::format("write it as `{}: {{{}from: COLUMN}}`", entry.key.value,
                                        keys.front().name == "fn" ? "fn: sum, " : ""));
    return std::nullopt;
  }

  std::optional<Table::Column> input_of(const config::YamlEntry& entry,
                                        const config::Settings& options) const {
    const std::string name = options.text_or("from", entry.key.value);
    const auto found = std::ranges::find(inputs_, name, &Table::Column::name);
    if (found != inputs_.end()) return *found;
    if (!input_.schema) return std::nullopt;
    std::vector<std::string> names = input_.schema->field_names();
    std::erase(names, kOperationColumn);
    node_.diagnostics.error(options.span("from"),
                            fmt::format("these rows have no column '{}'", name),
                            "name one with 'from'; " + suggest(name, names));
    return std::nullopt;
  }

  std::string type_of(const config::Settings& options, std::string usual) const {
    const config::Text* type = options.text("type");
    if (type == nullptr) return usual;
    if (!is_type_name(trim(type->value))) {
      node_.diagnostics.error(type->span,
                              fmt::format("'{}' is not the name of a type", type->value),
                              "write one of Postgres's, such as bigint or \"numeric(78,0)\"; "
                              "between { and }, one with a comma needs quotes");
    }
    return std::string(trim(type->value));
  }

  void add_column(std::vector<Output>& outputs, Output output, std::string type, Span span) {
    postgres::check_name(output.name, span, node_.diagnostics);
    if (table_.find(output.name) != nullptr) {
      node_.diagnostics.error(span,
                              fmt::format("the table would have two columns '{}'", output.name),
                              "give one another name, and its input with 'from'");
    }
    const bool is_count = &outputs == &spec_.measures && output.function == Function::kCount;
    Table::Column column = is_count ? counter() : output.input.value_or(counter());
    // As in the `postgres` sink, a key's index is cheapest bytewise. Text is ordered so here too.
    const bool is_bytewise =
        equals_ignoring_case(type, "text") && (&outputs == &spec_.groups || output.is_extreme());
    spec_.columns_sql += fmt::format("{} {}{}, ", quote_name(output.name), type,
                                     is_bytewise ? R"( COLLATE "C")" : "");
    column.name = output.name;
    column.type.name = std::move(type);
    table_.columns.push_back(std::move(column));
    outputs.push_back(std::move(output));
  }

  void read_group(const config::YamlEntry& entry) {
    const auto options = options_of(entry, kGroupKeys);
    const auto input = options ? input_of(entry, *options) : std::nullopt;
    if (!input) return;
    spec_.group_key.push_back(input->name);
    add_column(spec_.groups, {entry.key.value, input}, type_of(*options, input->type.name),
               entry.key.span);
  }

  void read_measure(const config::YamlEntry& entry) {
    const auto options = options_of(entry, kMeasureKeys);
    if (!options || options->text("fn") == nullptr) return;
    const std::string& name = entry.key.value;
    const std::string function = options->text_or("fn", "");
    const auto add = [&](Output output, std::string type) {
      add_column(spec_.measures, std::move(output), std::move(type), entry.key.span);
    };
    if (function == "count" && options->text_or("from", "*") == "*")
      return add({name}, type_of(*options, "BIGINT"));
    const auto input = input_of(entry, *options);
    if (!input) return;
    if (function == "count") return add({name, input}, type_of(*options, "BIGINT"));

    const sql::Type& type = input->input_type;
    const bool adds = function == "sum" || function == "avg";
    const bool compares = function == "min" || function == "max";
    if ((adds && !sql::is_number(type) && !sql::is_text(type)) || (compares && !is_ordered(type))) {
      return node_.diagnostics.error(options->span("fn"),
                                     fmt::format("{} cannot take '{}', which is {}", function,
                                                 input->name, sql::type_name(type)),
                                     "convert it to a number in SQL");
    }
    if (!adds) {
      const auto* found = std::ranges::find(kFunctionNames, function);
      return add({name, input, static_cast<Function>(found - kFunctionNames.begin())},
                 type_of(*options, input->type.name));
    }
    add({function == "avg" ? name + "_sum" : name, input, Function::kSum},
        type_of(*options, sql::is_floating(type) ? "DOUBLE PRECISION" : "NUMERIC"));
    if (function == "avg") add({name + "_count", input}, "BIGINT");
  }

  void choose_what_to_keep() {
    const bool has_ends = spec_.has(Function::kFirst) || spec_.has(Function::kLast);
    if (has_ends) spec_.keeps = Keeps::kTotals;
    if (input_.may_retract) spec_.row_key = input_.own_or_upstream_key();
    for (const std::string& name : spec_.row_key) {
      const auto column = std::ranges::find(inputs_, name, &Table::Column::name);
      if (column != inputs_.end()) spec_.typed_row_key += typed_name(*column);
    }
    // Only with a log's other rows is the place known of one that history adds to them.
    if (!spec_.row_key.empty() || input_.gets_corrections ||
        (input_.gets_history && has_ends && input_.shares_positions)) {
      spec_.keeps = Keeps::kRows;
    }
    if (input_.may_retract && input_.gets_history) {
      node_.diagnostics.error(
          node_.settings.span("from"),
          "these rows may update or delete others, and history could bring back one that is gone",
          "select 'i' AS _gs_op, and let a row with the opposite sign cancel another");
    }
  }

  const connector::NodeContext& node_;
  const connector::SinkInput& input_;
  Table& table_;
  std::vector<Table::Column> inputs_;
  Spec spec_;
};

}  // namespace

bool Spec::has(Function function) const {
  return std::ranges::contains(measures, function, &Output::function);
}

std::vector<std::string> Spec::routing_key() const {
  std::vector<std::string> key;
  for (const Output& group : groups) {
    if (group.input && keeps != Keeps::kRows) key.push_back(group.input->name);
  }
  return key;
}

std::string Spec::definition() const {
  const auto source = [](const Output& output) { return output.input ? output.input->name : ""; };
  std::string text;
  for (const Output& group : groups)
    text += fmt::format("{:?}={} ", group.name, typed_name(group.input.value_or(counter())));
  for (const Output& measure : measures) {
    if (measure.name.empty()) continue;
    text += fmt::format("{:?}={}({:?}) ", measure.name,
                        kFunctionNames.at(std::to_underlying(measure.function)), source(measure));
  }
  return text + "by " + typed_row_key;
}

std::string Spec::rule() const {
  return fmt::format("aggregate {} {} {} {:d} {}", kFormatVersion, suffix,
                     std::to_underlying(keeps), merges_groups, definition());
}

Spec read_spec(const connector::NodeContext& node, const connector::SinkInput& input,
               Table& table) {
  return SpecReader(node, input, table).read();
}

}  // namespace penstock::sinks::pg::aggregate
