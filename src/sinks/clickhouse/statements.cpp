#include "sinks/clickhouse/statements.h"

#include <set>
#include <span>

#include <arrow/array.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "connector/operation.h"
#include "sinks/clickhouse/exact_number.h"
#include "sinks/clickhouse/row_binary.h"
#include "sinks/clickhouse/syntax.h"

namespace penstock::sinks::clickhouse {
namespace {

// Well within the server's defaults for max_query_size and max_ast_elements.
constexpr std::size_t kMaxKeyListBytes = std::size_t{128} << 10U;
constexpr std::size_t kMaxKeyListValues = 4000;

// A column of the chunk, and the table's column of that name.
struct InputColumn {
  std::shared_ptr<arrow::Array> values;
  const Column* column = nullptr;
  bool is_key = false;
  bool identifies = false;  // Even a delete needs its value.

  Result<> append(std::string& out, std::int64_t row) const {
    return outbox::blame_a_row(
        during(is_key && values->IsNull(row)
                   ? fail("a key cannot be NULL", "filter such rows out, or use coalesce in SQL")
                   : append_value(out, *values, row, column->type),
               [&] { return fmt::format("column '{}'", column->name); }));
  }
};

Result<std::vector<InputColumn>> inputs_of(const arrow::RecordBatch& rows, const Design& design,
                                           const Table& table) {
  for (const std::string& name : design.key) {
    if (rows.GetColumnByName(name)) continue;
    return fail(fmt::format("rows from before the pipeline changed lack the key column '{}'", name),
                "restore the earlier primary_key, or name another table");
  }
  std::vector<InputColumn> inputs;
  for (int place = 0; place < rows.num_columns(); ++place) {
    const arrow::Field& field = *rows.schema()->field(place);
    const Column* column = table.find(field.name());
    // Rows from before a change of the SQL may have a column that has been dropped since.
    if (field.name() == kOperationColumn || column == nullptr || column->is_computed) continue;
    TRY(check_conversion(field, column->type));
    inputs.push_back({rows.column(place), column, design.is_key(field.name()),
                      column->is_in_sorting_key || column->is_in_partition_key ||
                          field.name() == design.version});
  }
  return inputs;
}

Result<std::string> key_literal(std::span<const InputColumn> inputs, std::int64_t row) {
  std::vector<std::string> literals;
  for (const InputColumn& input : inputs) {
    if (!input.is_key) continue;
    std::string bytes;
    TRY(input.append(bytes, row));
    literals.push_back(literal_of(bytes, input.column->type));
  }
  return fmt::format("({})", fmt::join(literals, ", "));
}

std::vector<std::string> deletes_of(const std::set<std::string>& keys,
                                    std::span<const InputColumn> inputs, const Design& design) {
  std::vector<std::string> names;
  for (const InputColumn& input : inputs) {
    if (input.is_key) names.push_back(input.column->name);
  }
  std::vector<std::string> statements;
  for (auto key = keys.begin(); key != keys.end();) {
    std::string list = *key++;
    for (std::size_t values = names.size(); key != keys.end() && values < kMaxKeyListValues &&
                                            list.size() + key->size() < kMaxKeyListBytes;
         values += names.size()) {
      list += ", " + *key++;
    }
    statements.push_back(fmt::format("ALTER TABLE {} DELETE WHERE ({}) IN ({})",
                                     design.quoted_name(), quote_names(names), list));
  }
  return statements;
}

// The types in the header make the server refuse the rows if the table has changed meanwhile.
void begin_insert(Statements& statements, std::span<const InputColumn> inputs, const Design& design,
                  const Table& table) {
  std::vector<std::string> names;
  for (const InputColumn& input : inputs) names.push_back(input.column->name);
  for (std::string& name : design.own_columns()) names.push_back(std::move(name));
  statements.insert = fmt::format("INSERT INTO {} ({}) FORMAT RowBinaryWithNamesAndTypes",
                                  design.quoted_name(), quote_names(names));
  append_length(statements.data, names.size());
  for (const std::string& name : names) append_string(statements.data, name);
  for (const std::string& name : names) {
    const Column& column = *table.find(name);
    append_string(statements.data, column.declared_type);
    statements.has_json |= column.type.holds(ColumnType::Kind::kJson);
  }
}

// The bytes of the columns that the sink fills itself.
Result<std::string> row_ending(bool deletes, std::chrono::sys_seconds time, const Design& design,
                               const Table& table) {
  std::string bytes;
  for (const std::string& name : design.own_columns()) {
    const auto seconds = static_cast<std::uint64_t>(time.time_since_epoch().count());
    const ExactNumber number{{{name == kTimeColumn ? seconds : std::uint64_t{deletes}}}};
    const ColumnType& type = table.find(name)->type;
    if (number.append_as(type, bytes)) continue;
    return fail(fmt::format("the column '{}' is {}, which is too small", name, type.text),
                "give it the type " + design.definition_of(name));
  }
  return bytes;
}

Result<> append_row(std::string& out, std::span<const InputColumn> inputs, std::int64_t row,
                    bool deletes) {
  for (const InputColumn& input : inputs) {
    if (deletes && !input.identifies && input.values->IsNull(row)) {
      append_blank(out, input.column->type);
    } else {
      TRY(input.append(out, row));
    }
  }
  return {};
}

}  // namespace

Result<Statements> statements_for(const outbox::Chunk& chunk, const Design& design,
                                  const Table& table) {
  const std::vector<InputColumn> inputs = TRY(inputs_of(*chunk.rows, design, table));
  const connector::OperationReader operations(*chunk.rows);
  const std::string live_ending = TRY(row_ending(false, chunk.time, design, table));
  const std::string deleted_ending = TRY(row_ending(true, chunk.time, design, table));
  // No row could outrank an orphan's version and still lose to its replacement, so it has to go.
  const bool purges = chunk.undoes && design.mode == Mode::kByVersion;
  const bool mutates = purges || design.mode == Mode::kMutating;
  Statements statements;
  std::set<std::string> deleted_keys;
  for (std::int64_t row = 0; row < chunk.rows->num_rows(); ++row) {
    const bool deletes = operations.deletes(row);
    if (purges || (mutates && deletes)) deleted_keys.insert(TRY(key_literal(inputs, row)));
    if (mutates && deletes) continue;
    if (statements.insert.empty()) begin_insert(statements, inputs, design, table);
    TRY(append_row(statements.data, inputs, row, deletes));
    statements.data += deletes ? deleted_ending : live_ending;
  }
  statements.deletes = deletes_of(deleted_keys, inputs, design);
  return statements;
}

}  // namespace penstock::sinks::clickhouse
