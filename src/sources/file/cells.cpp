#include "sources/file/cells.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>

#include <arrow/array/array_nested.h>
#include <arrow/array/builder_primitive.h>
#include <fmt/format.h>

#include "base/text.h"
#include "sql/writer.h"

namespace penstock::sources::file {
namespace {

using Cells = std::span<const Cell* const>;
using Column = Result<std::shared_ptr<arrow::Array>>;

constexpr std::size_t kMaxFields = 2000;

bool is_null(const Cell* cell) { return cell == nullptr || cell->kind == Cell::Kind::kNull; }

std::optional<sql::WideInteger> read_wide(std::string_view text, bool is_signed) {
  const bool negative = is_signed && text.starts_with('-');
  const auto magnitude = Uint256::from_decimal(text.substr(negative ? 1 : 0));
  if (!magnitude) return std::nullopt;
  const Uint256 bits = negative ? magnitude->negated() : *magnitude;
  if (is_signed && !bits.is_zero() && bits.sign_bit() != negative) return std::nullopt;
  return sql::WideInteger{is_signed && bits.sign_bit(), bits};
}

// Empty for a number with more digits than a double is sure to keep.
std::optional<double> read_double(std::string_view text) {
  constexpr std::ptrdiff_t kMostDigits = 17;
  constexpr std::size_t kMostWholeDigits = 15;
  std::string_view digits = text.substr(0, text.find_first_of("eE"));
  digits.remove_prefix(std::min(digits.find_first_not_of("-0."), digits.size()));
  const std::size_t whole_digits = std::min(text.find_first_of(".eE"), text.size());
  digits = digits.substr(0, digits.find_last_not_of("0.") + 1);
  if (whole_digits > kMostWholeDigits ||
      std::ssize(digits) - std::ranges::count(digits, '.') > kMostDigits) {
    return std::nullopt;
  }
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end()) return std::nullopt;
  return value;
}

// Null if `read` refuses any cell.
template <class T, class Read>
Column try_column(Cells cells, const sql::Type& type, Read read) {
  sql::Writer<T> writer(type, std::ssize(cells));
  for (const Cell* cell : cells) {
    if (is_null(cell)) {
      writer.append_null();
    } else if (const std::optional<T> value = read(cell->text)) {
      writer.append(*value);
    } else {
      return nullptr;
    }
  }
  return TRY(writer.finish()).array();
}

Column texts(Cells cells) {
  return try_column<std::string_view>(cells, arrow::utf8(),
                                      [](std::string_view text) { return text; });
}

Column numbers(Cells cells) {
  if (auto column = TRY(try_column<std::int64_t>(cells, arrow::int64(), parse_int64)))
    return column;
  for (const bool is_signed : {false, true}) {
    const auto read = [&](std::string_view text) { return read_wide(text, is_signed); };
    const sql::Type& type = is_signed ? int256_type() : uint256_type();
    if (auto column = TRY(try_column<sql::WideInteger>(cells, type, read))) return column;
  }
  if (auto column = TRY(try_column<double>(cells, arrow::float64(), read_double))) return column;
  return texts(cells);
}

Result<std::shared_ptr<arrow::Buffer>> validity_of(Cells cells) {
  arrow::BooleanBuilder valid;
  for (const Cell* cell : cells) TRY(valid.Append(!is_null(cell)));
  return TRY(valid.Finish())->data()->buffers[1];
}

Column lists(Cells cells) {
  std::vector<const Cell*> elements;
  arrow::Int32Builder offsets;
  TRY(offsets.Append(0));
  for (const Cell* cell : cells) {
    if (cell != nullptr) {
      for (const Cell& element : cell->members) elements.push_back(&element);
    }
    TRY(offsets.Append(static_cast<std::int32_t>(elements.size())));
  }
  const auto values = TRY(make_column(elements));
  const auto starts = TRY(offsets.Finish());
  const auto validity = TRY(validity_of(cells));
  return std::make_shared<arrow::ListArray>(arrow::list(values->type()), cells.size(),
                                            starts->data()->buffers[1], values, validity);
}

Column structs(Cells cells) {
  std::vector<std::string_view> names;  // In order of first appearance.
  std::map<std::string_view, std::vector<const Cell*>> members;
  for (std::size_t row = 0; row < cells.size(); ++row) {
    if (cells[row] == nullptr) continue;
    for (const Cell& member : cells[row]->members) {
      const auto [column, is_new] = members.try_emplace(member.name, cells.size());
      if (is_new) names.push_back(member.name);
      if (names.size() > kMaxFields) {
        return fail(fmt::format("its objects have over {} different keys", kMaxFields));
      }
      column->second[row] = &member;
    }
  }
  arrow::FieldVector fields;
  arrow::ArrayVector columns;
  for (const std::string_view name : names) {
    columns.push_back(TRY(make_column(members.at(name))));
    fields.push_back(arrow::field(std::string(name), columns.back()->type()));
  }
  const auto validity = TRY(validity_of(cells));
  return std::make_shared<arrow::StructArray>(arrow::struct_(fields), cells.size(), columns,
                                              validity);
}

}  // namespace

Column make_column(Cells cells) {
  Cell::Kind kind = Cell::Kind::kNull;
  for (const Cell* cell : cells) {
    if (is_null(cell)) continue;
    kind = kind == Cell::Kind::kNull || kind == cell->kind ? cell->kind : Cell::Kind::kText;
  }
  switch (kind) {
    case Cell::Kind::kBoolean:
      return try_column<bool>(cells, arrow::boolean(), [](std::string_view text) {
        return equals_ignoring_case(text, "true");
      });
    case Cell::Kind::kNumber:
      return numbers(cells);
    case Cell::Kind::kList:
      return lists(cells);
    case Cell::Kind::kObject:
      return structs(cells);
    default:
      return texts(cells);
  }
}

}  // namespace penstock::sources::file
