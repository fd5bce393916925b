#include "trial/input_rows.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include <arrow/array/array_primitive.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/text.h"

namespace penstock::trial {
namespace {

using WrittenRow = std::map<std::string, Yaml, std::less<>>;  // By the column's real name.

Yaml scalar(std::string text, Span span) {
  return {.kind = Yaml::Kind::kScalar, .text = {std::move(text), span}};
}

// A dataset has its hex in lower case, and its topics in one text.
Yaml as_chain_data(const Yaml& value) {
  std::vector<std::string> pieces;
  pieces.reserve(value.items.size());
  for (const Yaml& item : value.items) pieces.emplace_back(trim(item.text.value));
  if (value.kind == Yaml::Kind::kScalar) {
    if (!ascii_lower(trim(value.text.value)).starts_with("0x")) return value;
    for (const std::string_view piece : split(value.text.value, ','))
      pieces.emplace_back(trim(piece));
  } else if (value.kind != Yaml::Kind::kList) {
    return value;
  }
  return scalar(ascii_lower(fmt::format("{}", fmt::join(pieces, ","))), value.text.span);
}

WrittenRow named_values(const engine::SourceNode& source, const Yaml& written,
                        Diagnostics& diagnostics) {
  const SourceShape& shape = source.source->shape();
  WrittenRow row;
  for (const auto& [key, value] : written.entries) {
    const auto alias = shape.column_aliases.find(key.value);
    const std::string& name = alias == shape.column_aliases.end() ? key.value : alias->second;
    if (shape.schema->GetFieldIndex(name) < 0) {
      diagnostics.error(key.span, fmt::format("{} has no column '{}'", source.label(), name),
                        suggest(name, shape.schema->field_names()));
    } else if (!row.emplace(name, shape.has_blocks ? as_chain_data(value) : value).second) {
      diagnostics.error(key.span, fmt::format("this row gives the column '{}' twice", name),
                        "remove one of its names");
    }
  }
  return row;
}

// Places the rows of a chain, one after the other.
class ChainPlaces {
 public:
  ChainPlaces(const engine::SourceNode& source, Diagnostics& diagnostics)
      : shape_(source.source->shape()),
        diagnostics_(diagnostics),
        block_(std::max(source.range.first_unit.value_or(1), shape_.range.first_unit.value_or(1))) {
  }

  Position place(WrittenRow& row, Span span) {
    const bool is_block = shape_.schema->GetFieldIndex("block_hash") < 0;
    if (is_block && count_ > 0) ++block_;
    block_ = number_in(row, shape_.unit_column, block_, span);
    const std::int64_t index = number_in(row, "log_index", next_index_[block_], span);
    next_index_[block_] = std::max(next_index_[block_], index + 1);
    ++count_;

    const auto supply = [&](const char* column, std::string text) {
      row.try_emplace(column, scalar(std::move(text), span));
    };
    const std::string block_hash = fmt::format("0xb{:063x}", block_);
    const std::string transaction = fmt::format("0x{:064x}", count_);
    supply("id", fmt::format("{}_{}", block_, index));
    supply("block_hash", block_hash);
    supply("transaction_hash", transaction);
    supply("hash", is_block ? block_hash : transaction);
    supply("transaction_index", fmt::to_string(index));
    supply(is_block ? "timestamp" : "block_timestamp", "0");
    return {block_, index};
  }

 private:
  std::int64_t number_in(WrittenRow& row, const std::string& column, std::int64_t usual,
                         Span span) {
    constexpr std::int64_t kLimit = std::int64_t{1} << 62U;
    const Yaml* value = &row.try_emplace(column, scalar(fmt::to_string(usual), span)).first->second;
    const auto fitted = column_of({&value, 1}, arrow::int64());
    // A misfit is reported with its column.
    if (!fitted) return usual;
    const auto& numbers = static_cast<const arrow::Int64Array&>(**fitted);
    if (numbers.IsValid(0) && numbers.Value(0) >= 0 && numbers.Value(0) <= kLimit)
      return numbers.Value(0);
    diagnostics_.error(value->text.span, fmt::format("no row has this {}", column),
                       "write a number from 0 up, or leave the column out");
    return usual;
  }

  const SourceShape& shape_;
  Diagnostics& diagnostics_;
  std::int64_t block_;
  std::int64_t count_ = 0;
  std::map<std::int64_t, std::int64_t> next_index_;  // By block.
};

}  // namespace

Input read_input(const engine::SourceNode& source, std::span<const Yaml> written,
                 Diagnostics& diagnostics) {
  const SourceShape& shape = source.source->shape();
  Input input{&source, {source.name}};
  ChainPlaces places(source, diagnostics);
  std::vector<std::pair<Position, WrittenRow>> rows;
  for (const Yaml& each : written) {
    const Span span = each.text.span;
    WrittenRow row = named_values(source, each, diagnostics);
    row.try_emplace(std::string(kOperationColumn), scalar("i", span));
    const Position position =
        shape.has_blocks ? places.place(row, span) : Position{std::ssize(rows) + 1, 0};
    input.places.emplace(position, span);
    rows.emplace_back(position, std::move(row));
  }
  std::ranges::stable_sort(rows, {}, [](const auto& row) { return row.first; });
  input.rows.positions.append_range(std::views::keys(rows));

  arrow::ArrayVector columns;
  for (const auto& field : shape.schema->fields()) {
    std::vector<const Yaml*> values;
    for (const WrittenRow& row : std::views::values(rows)) {
      const auto found = row.find(field->name());
      values.push_back(found == row.end() ? nullptr : &found->second);
    }
    const auto column = column_of(values, field->type());
    if (column) {
      columns.push_back(*column);
      continue;
    }
    const auto& [row, problem] = column.error();
    diagnostics.error(values[row] != nullptr ? values[row]->text.span : written.front().text.span,
                      fmt::format("in the column '{}', {}", field->name(), problem),
                      sql::is_number(field->type())
                          ? "write it in decimal digits, with no separator of thousands"
                          : "write a value of that type");
  }
  if (std::ssize(columns) == shape.schema->num_fields())
    input.rows.rows = arrow::RecordBatch::Make(shape.schema, std::ssize(rows), std::move(columns));
  return input;
}

}  // namespace penstock::trial
