#include "trial/values.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <ranges>

#include <arrow/array.h>
#include <arrow/array/concatenate.h>
#include <arrow/array/util.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/address.h"
#include "base/text/json.h"
#include "base/text/text.h"
#include "sql/exec/text_forms.h"
#include "sql/numbers/exact.h"
#include "sql/temporal/parse_text.h"

namespace penstock::trial {
namespace {

// Floating numbers may differ by this share, as their last digits do between machines.
constexpr double kTolerance = 1e-12;

bool is_same_number(std::string_view left, std::string_view right) {
  const auto key_of = [](std::string_view text) {
    std::string key;
    if (const auto number = sql::numbers::WrittenDecimal::parse(text)) number->append_key(key);
    return key;
  };
  return key_of(left) == key_of(right);
}

bool is_same_real(std::string_view left, std::string_view right) {
  const auto one = sql::double_from_text(left);
  const auto other = sql::double_from_text(right);
  if (!one || !other) return false;
  if (std::isnan(*other)) return std::isnan(*one);
  return *one == *other ||
         (std::isfinite(*other) && std::abs(*one - *other) <= kTolerance * std::abs(*other));
}

bool is_same_moment(std::string_view left, std::string_view right) {
  const auto moment_of = [](std::string_view text) {
    return sql::temporal::timestamp_from_text(text, 0).value_or(std::nullopt);
  };
  return moment_of(left).has_value() && moment_of(left) == moment_of(right);
}

bool matches_scalar(std::string_view written, const arrow::Array& column, std::int64_t row) {
  const sql::Type& type = column.type();
  const std::string text = unquoted_text(column, row);
  if (sql::is_text(type)) {
    return text == written ||
           (is_address(text) && equals_ignoring_case(text, address_in(written).value_or("")));
  }
  written = trim(written);
  if (text == written) return true;
  if (sql::is_floating(type)) return is_same_real(written, text);
  if (sql::is_number(type)) return is_same_number(written, text);
  if (sql::is_boolean(type)) return sql::boolean_from_text(written) == (text == "true");
  if (type->id() == arrow::Type::TIMESTAMP) return is_same_moment(written, text);
  return sql::is_binary(type) &&
         equals_ignoring_case(written.substr(written.starts_with("0x") ? 2 : 0), text);
}

// Holds what its cells point to.
class CellMaker {
 public:
  Cell cell_of(const Yaml& value, std::uint32_t row) {
    if (value.kind == Yaml::Kind::kNull) return {.row = row};
    if (value.kind == Yaml::Kind::kScalar) return {Cell::Kind::kText, row, value.text.value};
    std::vector<Cell>& members = members_.emplace_back();
    for (const Yaml& item : value.items) members.push_back(cell_of(item, row));
    for (const auto& [key, member] : value.entries) {
      members.push_back(cell_of(member, row));
      members.back().name = key.value;
    }
    return {.kind = value.kind == Yaml::Kind::kList ? Cell::Kind::kList : Cell::Kind::kObject,
            .row = row,
            .text = texts_.emplace_back(spelled(value)),
            .members = members};
  }

 private:
  std::deque<std::vector<Cell>> members_;
  std::deque<std::string> texts_;
};

}  // namespace

std::string spelled(const arrow::Array& column, std::int64_t row) {
  std::string json;
  append_json_value(json, column, row);
  return json;
}

std::string spelled_text(std::string_view text) {
  std::string json;
  append_json_string(json, text);
  return json;
}

std::string spelled_name(std::string_view name) {
  const std::string lower = ascii_lower(name);
  const bool is_plain =
      !lower.empty() && lower != "null" &&
      lower.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string::npos;
  return is_plain ? std::string(name) : spelled_text(name);
}

std::string spelled(const Yaml& value) {
  const std::string& text = value.text.value;
  if (value.kind == Yaml::Kind::kNull) return "null";
  if (value.kind == Yaml::Kind::kScalar) return is_plain_number(text) ? text : spelled_text(text);
  std::vector<std::string> parts;
  parts.reserve(value.items.size() + value.entries.size());
  for (const Yaml& item : value.items) parts.push_back(spelled(item));
  for (const auto& [key, member] : value.entries)
    parts.push_back(fmt::format("{}: {}", spelled_text(key.value), spelled(member)));
  return value.kind == Yaml::Kind::kList ? fmt::format("[{}]", fmt::join(parts, ", "))
                                         : fmt::format("{{{}}}", fmt::join(parts, ", "));
}

std::string spelled_row(const arrow::RecordBatch& rows, std::int64_t row,
                        std::span<const std::string> columns) {
  std::vector<std::string> parts;
  for (const std::string& name : columns) {
    if (const auto column = rows.GetColumnByName(name))
      parts.push_back(fmt::format("{}: {}", spelled_name(name), abridged(spelled(*column, row))));
  }
  return fmt::format("{{{}}}", fmt::join(parts, ", "));
}

std::string abridged(std::string text) {
  constexpr std::size_t kMostBytes = 300;
  if (text.size() <= kMostBytes) return text;
  std::size_t size = kMostBytes;
  while (is_utf8_continuation(text[size])) --size;
  text.resize(size);
  return text += "...";
}

std::string count_of(std::int64_t count, std::string_view noun) {
  if (count == 0) return fmt::format("no {}", noun);
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

bool matches(const Yaml& written, const arrow::Array& column, std::int64_t row) {
  if (column.IsNull(row) || written.kind == Yaml::Kind::kNull)
    return column.IsNull(row) && written.kind == Yaml::Kind::kNull;
  if (column.type_id() == arrow::Type::LIST) {
    const auto elements = static_cast<const arrow::ListArray&>(column).value_slice(row);
    return written.kind == Yaml::Kind::kList && std::ssize(written.items) == elements->length() &&
           std::ranges::all_of(std::views::iota(0UZ, written.items.size()), [&](std::size_t at) {
             return matches(written.items[at], *elements, static_cast<std::int64_t>(at));
           });
  }
  if (column.type_id() == arrow::Type::STRUCT) {
    const auto& fields = static_cast<const arrow::StructArray&>(column);
    return written.kind == Yaml::Kind::kMap &&
           std::ranges::all_of(written.entries, [&](const config::YamlEntry& entry) {
             const auto field = fields.GetFieldByName(entry.key.value);
             return field && matches(entry.value, *field, row);
           });
  }
  if (written.kind == Yaml::Kind::kScalar) return matches_scalar(written.text.value, column, row);
  Diagnostics ignored;
  const auto other = config::parse_yaml(spelled(column, row), ignored);
  return other && spelled(*other) == spelled(written);
}

Fitted<sql::ArrayPtr> column_of(std::span<const Yaml* const> values, const sql::Type& type) {
  CellMaker maker;
  std::deque<Cell> cells;
  std::vector<const Cell*> pointers;
  for (const Yaml* value : values) {
    const auto row = static_cast<std::uint32_t>(pointers.size());
    const bool is_null = value == nullptr || value->kind == Yaml::Kind::kNull;
    pointers.push_back(is_null ? nullptr : &cells.emplace_back(maker.cell_of(*value, row)));
  }
  if (!cells.empty()) return make_column(pointers, type, /*is_declared=*/true);
  // Also of a type that no text can give.
  auto nulls = arrow::MakeArrayOfNull(type, std::ssize(values));
  if (!nulls.ok()) return std::unexpected(Misfit{0, nulls.status().message()});
  return *std::move(nulls);
}

Result<Batch> joined(const std::shared_ptr<arrow::Schema>& schema, std::span<const Batch> batches) {
  Batch all;
  std::vector<arrow::ArrayVector> pieces(schema->num_fields());
  for (const Batch& batch : batches) {
    if (batch.size() == 0) continue;
    all.stream = batch.stream;
    all.positions.append_range(batch.positions);
    for (int i = 0; i < schema->num_fields(); ++i) pieces[i].push_back(batch.rows->column(i));
  }
  arrow::ArrayVector columns;
  for (int i = 0; i < schema->num_fields(); ++i) {
    columns.push_back(TRY(all.size() == 0 ? arrow::MakeArrayOfNull(schema->field(i)->type(), 0)
                                          : arrow::Concatenate(pieces[i])));
  }
  all.rows = arrow::RecordBatch::Make(schema, all.size(), std::move(columns));
  return all;
}

}  // namespace penstock::trial
