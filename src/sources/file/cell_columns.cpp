// Turns cells into Arrow columns.

#include <algorithm>
#include <charconv>
#include <optional>

#include <arrow/array/array_nested.h>
#include <arrow/util/decimal.h>
#include <arrow/util/value_parsing.h>
#include <fmt/format.h>

#include "base/text.h"
#include "sources/file/cells.h"
#include "sources/file/column_types.h"
#include "sources/file/numbers.h"
#include "sql/writer.h"

namespace penstock::sources::file {
namespace {

using Column = Fitted<std::shared_ptr<arrow::Array>>;
using enum Cell::Kind;

bool is_null(const Cell* cell) {
  return cell == nullptr || cell->kind == kNull || cell->kind == kEmpty;
}

std::unexpected<Misfit> misfit(const Cell& cell, const sql::Type& type) {
  constexpr std::size_t kLongest = 100;
  return std::unexpected(
      Misfit{cell.row, fmt::format("{:?}{} does not fit {}", cell.text.substr(0, kLongest),
                                   cell.text.size() > kLongest ? "..." : "", name_of_type(type))});
}

template <class T>
std::optional<T> read_number(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end()) return std::nullopt;
  return value;
}

std::optional<bool> read_boolean(std::string_view text) {
  if (equals_ignoring_case(text, "true") || text == "1") return true;
  if (equals_ignoring_case(text, "false") || text == "0") return false;
  return std::nullopt;
}

// ISO 8601; without a zone, UTC.
std::optional<std::int64_t> read_timestamp(std::string_view text, const sql::Type& type) {
  std::int64_t ticks = 0;
  const auto unit = static_cast<const arrow::TimestampType&>(*type).unit();
  if (!arrow::internal::ParseTimestampISO8601(text.data(), text.size(), unit, &ticks)) return {};
  return ticks;
}

// Never rounds.
template <class Decimal>
std::optional<Decimal> read_decimal(std::string_view text, const sql::Type& type) {
  const auto& wanted = static_cast<const arrow::DecimalType&>(*type);
  if (text.contains('.') && !text.contains('e') && !text.contains('E')) {
    text = text.substr(0, std::max(text.find_last_not_of('0'), text.find('.') + 1) + 1);
  }
  Decimal value;
  std::int32_t precision = 0;
  std::int32_t scale = 0;
  if (!Decimal::FromString(text, &value, &precision, &scale).ok()) return {};
  if (value == Decimal()) return value;
  if (precision > Decimal::kMaxPrecision || scale > Decimal::kMaxScale ||
      precision - scale > wanted.precision() - wanted.scale()) {
    return {};
  }
  const auto scaled = value.Rescale(scale, wanted.scale());
  return scaled.ok() ? std::optional(*scaled) : std::nullopt;
}

class ColumnMaker {
 public:
  ColumnMaker(Cells cells, sql::Type type, bool is_declared)
      : cells_(cells), type_(std::move(type)), is_declared_(is_declared) {}

  Column make() const {
    switch (type_->id()) {
      case arrow::Type::STRING:
        return texts();
      case arrow::Type::BOOL:
        return scalars<bool>(read_boolean, kBoolean);
      case arrow::Type::INT8:
        return numbers<std::int8_t>();
      case arrow::Type::INT16:
        return numbers<std::int16_t>();
      case arrow::Type::INT32:
        return numbers<std::int32_t>();
      case arrow::Type::INT64:
        return numbers<std::int64_t>();
      case arrow::Type::UINT8:
        return numbers<std::uint8_t>();
      case arrow::Type::UINT16:
        return numbers<std::uint16_t>();
      case arrow::Type::UINT32:
        return numbers<std::uint32_t>();
      case arrow::Type::UINT64:
        return numbers<std::uint64_t>();
      case arrow::Type::FLOAT:
        return numbers<float>();
      case arrow::Type::DOUBLE:
        return is_declared_ ? numbers<double>() : scalars<double>(read_exact_double);
      case arrow::Type::TIMESTAMP:
        return scalars<std::int64_t>([&](auto text) { return read_timestamp(text, type_); }, kText);
      case arrow::Type::DECIMAL128:
        return decimals<arrow::Decimal128>();
      case arrow::Type::DECIMAL256:
        return decimals<arrow::Decimal256>();
      case arrow::Type::LIST:
        return lists();
      case arrow::Type::STRUCT:
        return structs();
      default:
        if (!sql::is_wide(type_)) return std::unexpected(Misfit{0, "text cannot give its type"});
        return scalars<sql::WideInteger>(
            [is_signed = is_int256(*type_)](auto text) { return read_wide(text, is_signed); });
    }
  }

 private:
  static Column finish(sql::RawWriter& writer) {
    const auto values = writer.finish();
    if (!values) return std::unexpected(Misfit{0, values.error().message});
    return values->array();
  }

  Column texts() const {
    sql::Writer<std::string_view> writer(type_, std::ssize(cells_));
    for (const Cell* cell : cells_) {
      cell == nullptr || cell->kind == kNull ? writer.append_null() : writer.append(cell->text);
    }
    return finish(writer);
  }

  template <class T, class Read>
  Column scalars(Read read, Cell::Kind natural = kNumber) const {
    sql::Writer<T> writer(type_, std::ssize(cells_));
    for (const Cell* cell : cells_) {
      if (is_null(cell)) {
        writer.append_null();
        continue;
      }
      const std::optional<T> value = read(cell->text);
      if (!value || (cell->kind != natural && !is_declared_)) return misfit(*cell, type_);
      writer.append(*value);
    }
    return finish(writer);
  }

  template <class T>
  Column numbers() const {
    return scalars<T>(read_number<T>);
  }

  template <class Decimal>
  Column decimals() const {
    return scalars<Decimal>([&](auto text) { return read_decimal<Decimal>(text, type_); });
  }

  // Checks that every cell is NULL or of this kind.
  Fitted<std::shared_ptr<arrow::Buffer>> validity(Cell::Kind kind) const {
    sql::Writer<bool> valid(arrow::boolean(), std::ssize(cells_));
    for (const Cell* cell : cells_) {
      if (!is_null(cell) && cell->kind != kind) return misfit(*cell, type_);
      valid.append(!is_null(cell));
    }
    return finish(valid).transform([](const auto& bits) { return bits->data()->buffers[1]; });
  }

  Column lists() const {
    const auto valid = validity(kList);
    if (!valid) return std::unexpected(valid.error());
    std::vector<const Cell*> elements;
    std::vector<std::int32_t> offsets{0};
    for (const Cell* cell : cells_) {
      if (cell != nullptr) {
        for (const Cell& element : cell->members) elements.push_back(&element);
      }
      offsets.push_back(static_cast<std::int32_t>(elements.size()));
    }
    Column values = make_column(elements, type_->field(0)->type(), is_declared_);
    if (!values) return values;
    return std::make_shared<arrow::ListArray>(
        type_, cells_.size(), arrow::Buffer::FromVector(std::move(offsets)), *values, *valid);
  }

  Column structs() const {
    const auto valid = validity(kObject);
    if (!valid) return std::unexpected(valid.error());
    const auto members = members_of(cells_);
    if (!members) return std::unexpected(members.error());
    const std::vector<const Cell*> nulls(cells_.size());
    std::vector<Cells> by_field(type_->num_fields(), nulls);
    for (const auto& [name, cells] : *members) {
      const int index =
          static_cast<const arrow::StructType&>(*type_).GetFieldIndex(std::string(name));
      if (index >= 0) {
        by_field[index] = cells;
      } else if (const auto first = std::ranges::find_if_not(cells, is_null);
                 first != cells.end()) {
        return std::unexpected(Misfit{(*first)->row, fmt::format("the key {:?} is new", name)});
      }
    }
    arrow::ArrayVector columns;
    for (int i = 0; i < type_->num_fields(); ++i) {
      Column column = make_column(by_field[i], type_->field(i)->type(), is_declared_);
      if (!column) return column;
      columns.push_back(*std::move(column));
    }
    return std::make_shared<arrow::StructArray>(type_, cells_.size(), columns, *valid);
  }

  Cells cells_;
  sql::Type type_;
  bool is_declared_;
};

}  // namespace

Column make_column(Cells cells, const sql::Type& type, bool is_declared) {
  return ColumnMaker(cells, type, is_declared).make();
}

}  // namespace penstock::sources::file
