#include "sources/file/readers/columns.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include <arrow/array/array_binary.h>
#include <arrow/array/util.h>
#include <arrow/compute/cast.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include "base/text/json.h"
#include "base/wide/wide_decimal.h"
#include "base/wide/wide_int.h"
#include "formats/column_types.h"
#include "sql/exec/writer.h"
#include "sql/numbers/rules.h"

namespace penstock::sources::file {
namespace {

using ArrayPtr = std::shared_ptr<arrow::Array>;

std::string schema_hint(const std::string& column, const sql::Type& type) {
  const std::string name = name_of_type(type);
  const bool is_plain =
      std::ranges::all_of(column, [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
  return fmt::format("add `{}: {}` under the source's `schema`",
                     is_plain ? column : fmt::format("{:?}", column),
                     type_named(name) ? name : "string");
}

// A type for these cells and for whatever fitted `type` before.
sql::Type wider_type(Cells cells, const sql::Type& type) {
  if (!sql::is_number(type)) return arrow::utf8();
  std::vector<sql::Type> candidates;
  if (sql::is_integer(type)) candidates = {int256_type(), uint256_type()};
  if (is_uint256(*type)) candidates = {int256_type()};
  const DecimalSize before = sql::numbers::size_of(type);
  Digits digits{before.whole_digits(), before.scale};
  for (const Cell* cell : cells) {
    if (cell != nullptr && cell->kind == Cell::Kind::kNumber) digits.make_room_for(cell->text);
  }
  candidates.push_back(digits.decimal_type());
  for (const sql::Type& each : candidates) {
    if (each && make_column(cells, each, /*is_declared=*/false)) return each;
  }
  return arrow::utf8();
}

// One for each row, and null before `first_row`.
std::vector<const Cell*> cells_by_row(const RawColumn& column, const Chunk& chunk,
                                      std::size_t first_row) {
  std::vector<const Cell*> cells(chunk.size());
  for (std::size_t i = 0; i < column.cells.size(); ++i) {
    const std::size_t row = column.cells.size() == cells.size() ? i : column.cells[i]->row;
    if (row >= first_row) cells[row] = column.cells[i];
  }
  return cells;
}

Result<ArrayPtr> from_cells(const std::string& name, Cells cells, const sql::Type& type,
                            bool is_declared, const Chunk& chunk) {
  auto column = make_column(cells, type, is_declared);
  if (column) return *std::move(column);
  return fail(fmt::format("{}, column '{}': {}", chunk.where(column.error().row), name,
                          column.error().problem),
              fmt::format("correct the value, or {}; a sink's table may need the new type too{}",
                          schema_hint(name, wider_type(cells, type)),
                          type->id() == arrow::Type::DOUBLE && !is_declared
                              ? ". To have such numbers rounded, declare `float64`"
                              : ""));
}

Result<sql::Type> our_type(const RawColumn& column) {
  if (sql::Type type = supported_type(column.array->type())) return type;
  return fail(fmt::format("column '{}' has the type {}, which is not supported", column.name,
                          column.array->type()->ToString()),
              "write the file without it, or with it as text");
}

// By way of text, so that it follows the rules of the other formats and a misfit has a row.
Result<ArrayPtr> as_declared(const RawColumn& column, const ArrayPtr& values, const sql::Type& type,
                             const Chunk& chunk) {
  const auto cast = arrow::compute::Cast(*values, arrow::utf8());
  if (!cast.ok()) {
    return fail(fmt::format("column '{}' is {}, which cannot be read as {}", column.name,
                            name_of_type(values->type()), name_of_type(type)),
                "leave it out of `schema`, and convert it in SQL");
  }
  const auto& texts = static_cast<const arrow::StringArray&>(**cast);
  std::vector<Cell> cells(texts.length());
  std::vector<const Cell*> pointers;
  for (std::uint32_t row = 0; row < cells.size(); ++row) {
    const Cell::Kind kind = texts.IsNull(row) ? Cell::Kind::kNull : Cell::Kind::kText;
    cells[row] = {kind, row, texts.GetView(row)};
    pointers.push_back(&cells[row]);
  }
  return from_cells(column.name, pointers, type, /*is_declared=*/true, chunk);
}

std::unexpected<Error> types_differ(const RawColumn& column, const sql::Type& own,
                                    const sql::Type& others) {
  const sql::Type both = type_for_both(own, others);
  return fail(fmt::format("column '{}' is {} here, and {} in earlier files", column.name,
                          name_of_type(own), name_of_type(others)),
              schema_hint(column.name, both ? both : arrow::utf8()));
}

Result<ArrayPtr> convert_column(const RawColumn& column, const sql::Type& type, bool is_declared,
                                const Chunk& chunk, std::size_t first_row = 0) {
  if (!column.array) {
    return from_cells(column.name, cells_by_row(column, chunk, first_row), type, is_declared,
                      chunk);
  }
  if (column.array->null_count() == column.array->length()) {
    return TRY(arrow::MakeArrayOfNull(type, column.array->length()));
  }
  const auto cast_to = [&](const sql::Type& target) {
    return during(to_result(arrow::compute::Cast(*column.array, target)),
                  [&] { return fmt::format("column '{}'", column.name); });
  };
  const sql::Type own = TRY(our_type(column));
  if (is_declared && !own->Equals(type)) return as_declared(column, TRY(cast_to(own)), type, chunk);
  const sql::Type both = type_for_both(type, own);
  if (!both || !both->Equals(type)) return types_differ(column, own, type);
  return cast_to(type);
}

Result<> check_is_empty(const RawColumn& column, const Chunk& chunk) {
  TypeGuess guess;
  std::optional<std::size_t> first;
  for (const Cell* cell : column.cells) {
    if (cell == nullptr || cell->text.empty()) continue;
    guess.add(*cell);
    if (!first) first = cell->row;
  }
  if (column.array && column.array->null_count() < column.array->length()) first = 0;
  if (!first) return {};
  const sql::Type type = column.array ? TRY(our_type(column)) : guess.type();
  return fail(fmt::format("{}: column '{}' is new", chunk.where(*first), column.name),
              schema_hint(column.name, type ? type : arrow::utf8()));
}

// For each row, an object of what it has in these columns.
Result<ArrayPtr> as_objects(const std::vector<const RawColumn*>& columns, const Chunk& chunk) {
  std::vector<std::string> objects(chunk.size());
  for (const RawColumn* column : columns) {
    for (std::size_t i = 0; i < column->cells.size(); ++i) {
      const Cell& cell = *column->cells[i];
      std::string& object = objects[column->cells.size() == objects.size() ? i : cell.row];
      object += object.empty() ? '{' : ',';
      append_json_string(object, column->name);
      object += ':';
      if (cell.kind == Cell::Kind::kText) {
        append_json_string(object, cell.text);
      } else {
        object += cell.kind == Cell::Kind::kNull ? "null" : cell.text;
      }
    }
  }
  sql::Writer<std::string_view> writer(arrow::utf8(), chunk.size());
  for (std::string& object : objects) {
    object.empty() ? writer.append_null() : writer.append(object += '}');
  }
  return TRY(writer.finish()).array();
}

const std::string& name_of(const std::shared_ptr<arrow::Field>& field) { return field->name(); }

}  // namespace

Columns Columns::of(arrow::FieldVector inferred, const arrow::FieldVector& declared) {
  Columns columns;
  for (const auto& field : declared) {
    columns.declared.insert(field->name());
    const auto same = std::ranges::find(inferred, field->name(), name_of);
    (same != inferred.end() ? *same : inferred.emplace_back()) = field;
  }
  columns.schema = arrow::schema(std::move(inferred));
  return columns;
}

Result<std::shared_ptr<arrow::RecordBatch>> Columns::convert(const RawTable& table,
                                                             const Chunk& chunk,
                                                             std::size_t first_row) const {
  arrow::ArrayVector arrays(schema->num_fields());
  const int others_index = schema->GetFieldIndex(std::string(kOtherKeysColumn));
  const bool takes_others =
      table.is_keyed && others_index >= 0 && sql::is_text(schema->field(others_index)->type());
  std::vector<const RawColumn*> others;
  for (const RawColumn& column : table.columns) {
    const int index = schema->GetFieldIndex(column.name);
    if (takes_others && (index < 0 || index == others_index)) {
      others.push_back(&column);
    } else if (index < 0) {
      TRY(check_is_empty(column, chunk));
    } else {
      arrays[index] = TRY(convert_column(column, schema->field(index)->type(),
                                         declared.contains(column.name), chunk, first_row));
    }
  }
  if (takes_others) {
    // A file may bring the column itself, as one written from such a source does.
    const bool is_own = others.size() == 1 && others.front()->name == kOtherKeysColumn;
    arrays[others_index] = TRY(is_own ? convert_column(*others.front(), arrow::utf8(), true, chunk)
                                      : as_objects(others, chunk));
  }
  for (int i = 0; i < schema->num_fields(); ++i) {
    if (!arrays[i]) arrays[i] = TRY(arrow::MakeArrayOfNull(schema->field(i)->type(), chunk.size()));
  }
  return arrow::RecordBatch::Make(schema, chunk.size(), std::move(arrays));
}

void Inference::Found::add(const Cell& cell, const Chunk& chunk, const std::string& path) {
  constexpr std::size_t kLongestShown = 40;
  guess.add(cell);
  ++values;
  if (cell.kind == Cell::Kind::kNumber) ++numbers;
  if (cell.kind != Cell::Kind::kText) return;
  words_are_figures = words_are_figures &&
                      cell.text.find_first_of(",$") != std::string_view::npos &&
                      cell.text.find_first_not_of("0123456789,.- $") == std::string_view::npos;
  if (words++ > 0) return;
  first_word = fmt::format("{:?} on {} of {}", cell.text.substr(0, kLongestShown),
                           chunk.where(cell.row), path);
}

Result<> Inference::add(const RawTable& table, const Chunk& chunk, const std::string& path) {
  for (const RawColumn& column : table.columns) {
    const auto declared = std::ranges::find(declared_, column.name, name_of);
    if (!found_.contains(column.name)) {
      if (has_other_keys_ && declared == declared_.end()) continue;
      names_.push_back(column.name);
    }
    Found& found = found_[column.name];
    sql::Type& exact = found.exact;
    if (declared != declared_.end()) {
      exact = (*declared)->type();
      if (!sql::is_text(exact)) TRY(convert_column(column, exact, /*is_declared=*/true, chunk));
    } else if (column.array && column.array->type_id() != arrow::Type::NA) {
      const sql::Type own = TRY(our_type(column));
      const sql::Type both = exact ? type_for_both(exact, own) : own;
      if (!both) return types_differ(column, own, exact);
      exact = both;
    } else {
      for (const Cell* cell : column.cells) {
        if (cell != nullptr) found.add(*cell, chunk, path);
      }
    }
  }
  rows_ += chunk.size();
  if (table.is_keyed) {
    drop_rare_columns();
    drop_wasteful_fields();
  }
  if (names_.size() <= kMaxFields) return {};
  return fail(fmt::format("there are over {} different columns", kMaxFields));
}

void Inference::drop_rare_columns() {
  constexpr std::size_t kManyColumns = 500;
  if (has_other_keys_ || names_.size() <= kManyColumns) return;
  std::int64_t values = 0;
  for (const auto& [name, found] : found_) values += found.values;
  const bool is_sparse = std::ssize(names_) * rows_ > values * kMostSlotsForAValue;
  if (!is_sparse && names_.size() <= kMaxFields) return;
  // In a few long rows, even a key that never recurs is in more than one of a hundred.
  const std::int64_t fewest = std::max<std::int64_t>(rows_ / kMostSlotsForAValue, 2);
  std::erase_if(found_, [&](const auto& entry) {
    return entry.first == kOtherKeysColumn || (!entry.second.exact && entry.second.values < fewest);
  });
  std::erase_if(names_, [&](const std::string& name) { return !found_.contains(name); });
  found_[names_.emplace_back(kOtherKeysColumn)].exact = arrow::utf8();
  has_other_keys_ = true;
}

void Inference::drop_wasteful_fields() {
  std::vector<std::pair<Footprint, TypeGuess*>> nested;
  for (auto& [name, found] : found_) {
    found.guess.drop_wasteful_fields();
    const Footprint footprint = found.guess.footprint(rows_);
    if (footprint.fields > 0) nested.emplace_back(footprint, &found.guess);
  }
  // The columns may be wasteful together, though none is alone. The fullest keep their fields.
  std::ranges::stable_sort(nested, {}, [](const auto& each) {
    return each.first.slots / std::max<std::int64_t>(each.first.values, 1);
  });
  for (Footprint kept; const auto& [footprint, guess] : nested) {
    Footprint with_it = kept;
    with_it += footprint;
    if (with_it.is_wasteful()) {
      guess->give_up();
    } else {
      kept = with_it;
    }
  }
}

Result<arrow::FieldVector> Inference::columns() const {
  arrow::FieldVector fields;
  for (const std::string& name : names_) {
    const Found& found = found_.at(name);
    const sql::Type type = found.exact ? found.exact : found.guess.type();
    if (!type) {
      return fail(fmt::format("the numbers in column '{}' need over {} digits, so no type holds "
                              "them exactly",
                              name, kMaxWideDecimalDigits),
                  schema_hint(name, arrow::utf8()));
    }
    fields.push_back(arrow::field(name, type));
  }
  return fields;
}

std::vector<std::string> Inference::doubts() const {
  std::vector<std::string> doubts;
  if (has_other_keys_) {
    doubts.push_back(fmt::format(
        "the rows have too many different keys, so the rare ones are JSON in column '{}'",
        kOtherKeysColumn));
  }
  for (const auto& [name, found] : found_) {
    if (found.words == 0 || (found.words > found.numbers && !found.words_are_figures)) continue;
    doubts.push_back(
        fmt::format("column '{}' is text, not numbers, because of {}", name, found.first_word));
  }
  return doubts;
}

}  // namespace penstock::sources::file
