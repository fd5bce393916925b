// Turns cells into Arrow columns.

#include <algorithm>
#include <charconv>
#include <deque>
#include <optional>

#include <arrow/array/array_nested.h>
#include <arrow/array/util.h>
#include <arrow/builder.h>
#include <arrow/scalar.h>
#include <arrow/util/value_parsing.h>
#include <fmt/format.h>

#include "base/text/hex.h"
#include "base/text/text.h"
#include "base/text/time.h"
#include "formats/cells.h"
#include "formats/column_types.h"
#include "formats/numbers.h"
#include "sql/exec/writer.h"
#include "sql/numbers/columns.h"
#include "sql/numbers/rules.h"
#include "sql/temporal/parse_text.h"

namespace penstock::inline formats {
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

// These are the forms that `append_json_value` writes. Null if the text is none.
std::shared_ptr<arrow::Scalar> read_other(std::string_view text, const sql::Type& type) {
  if (sql::is_binary(type) || type->id() == arrow::Type::FIXED_SIZE_BINARY) {
    if (text.starts_with("0x")) text.remove_prefix(2);
    std::vector<std::uint8_t> bytes(text.size() / 2);
    if (!decode_hex(text, bytes)) return nullptr;
    return arrow::MakeScalar(type, arrow::Buffer::FromVector(std::move(bytes))).ValueOr(nullptr);
  }
  const bool is_duration = type->id() == arrow::Type::DURATION;
  if (!is_duration && type->id() != arrow::Type::INTERVAL_MONTH_DAY_NANO) {
    return arrow::Scalar::Parse(type, text).ValueOr(nullptr);
  }
  const auto length = sql::temporal::interval_from_text(text).value_or(std::nullopt);
  if (!length || (is_duration && length->months != 0)) return nullptr;
  if (!is_duration) {
    return std::make_shared<arrow::MonthDayNanoIntervalScalar>(
        arrow::MonthDayNanoIntervalType::MonthDayNanos{length->months, length->days,
                                                       length->nanos});
  }
  const Nanos nanos = (Nanos{length->days} * kNanosPerDay) + length->nanos;
  return std::make_shared<arrow::DurationScalar>(floor_div(nanos, nanos_per_tick(*type)), type);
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
        return integers<std::int8_t>();
      case arrow::Type::INT16:
        return integers<std::int16_t>();
      case arrow::Type::INT32:
        return integers<std::int32_t>();
      case arrow::Type::INT64:
        return integers<std::int64_t>();
      case arrow::Type::UINT8:
        return integers<std::uint8_t>();
      case arrow::Type::UINT16:
        return integers<std::uint16_t>();
      case arrow::Type::UINT32:
        return integers<std::uint32_t>();
      case arrow::Type::UINT64:
        return integers<std::uint64_t>();
      case arrow::Type::FLOAT:
        return scalars<float>(read_number<float>);
      case arrow::Type::DOUBLE:
        return scalars<double>(is_declared_ ? read_number<double> : read_exact_double);
      case arrow::Type::TIMESTAMP:
        return scalars<std::int64_t>([&](auto text) { return read_timestamp(text, type_); }, kText);
      case arrow::Type::LIST:
        return lists<arrow::ListArray>();
      case arrow::Type::LARGE_LIST:
        return lists<arrow::LargeListArray>();
      case arrow::Type::STRUCT:
        return structs();
      case arrow::Type::MAP:
        return maps();
      default:
        if (!sql::is_number(type_)) return others();
        if (!sql::is_wide(type_)) return exact_numbers();
        return integers<sql::WideInteger>(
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

  // `read` knows only plain digits, which is quick; 5.0 and 1e+21 are whole numbers too.
  template <class T, class Read = decltype(&read_number<T>)>
  Column integers(Read read = read_number<T>) const {
    Column plain = scalars<T>(read);
    return plain ? plain : exact_numbers();
  }

  // Never rounds.
  Column exact_numbers() const {
    const int scale = sql::numbers::size_of(type_).scale;
    sql::numbers::NumberWriter writer(type_, std::ssize(cells_));
    for (const Cell* cell : cells_) {
      if (is_null(cell)) {
        writer.append_null();
        continue;
      }
      const auto written = sql::numbers::WrittenDecimal::parse(cell->text);
      const auto value =
          written && written->places() <= scale ? written->at_scale(scale) : std::nullopt;
      if (!value || (cell->kind != kNumber && !is_declared_) || !writer.append_exact(*value)) {
        return misfit(*cell, type_);
      }
    }
    return finish(writer);
  }

  Column others() const {
    const auto builder = arrow::MakeBuilder(type_).ValueOr(nullptr);
    if (!builder) return std::unexpected(Misfit{0, "text cannot give its type"});
    for (const Cell* cell : cells_) {
      const auto value =
          is_null(cell) ? arrow::MakeNullScalar(type_) : read_other(cell->text, type_);
      if (!value || !builder->AppendScalar(*value).ok()) return misfit(*cell, type_);
    }
    const auto column = builder->Finish();
    if (!column.ok()) return std::unexpected(Misfit{0, column.status().message()});
    return *column;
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

  template <class List>
  Column lists() const {
    const auto valid = validity(kList);
    if (!valid) return std::unexpected(valid.error());
    std::vector<const Cell*> elements;
    std::vector<typename List::offset_type> offsets{0};
    for (const Cell* cell : cells_) {
      if (cell != nullptr) {
        for (const Cell& element : cell->members) elements.push_back(&element);
      }
      offsets.push_back(static_cast<std::int32_t>(elements.size()));
    }
    Column values = make_column(elements, type_->field(0)->type(), is_declared_);
    if (!values) return values;
    return std::make_shared<List>(type_, cells_.size(),
                                  arrow::Buffer::FromVector(std::move(offsets)), *values, *valid);
  }

  Column maps() const {
    const auto valid = validity(kObject);
    if (!valid) return std::unexpected(valid.error());
    std::deque<Cell> names;
    std::vector<const Cell*> keys;
    std::vector<const Cell*> items;
    std::vector<std::int32_t> offsets{0};
    for (const Cell* cell : cells_) {
      for (const Cell& item : cell == nullptr ? std::span<const Cell>() : cell->members) {
        keys.push_back(&names.emplace_back(kText, item.row, item.name));
        items.push_back(&item);
      }
      offsets.push_back(static_cast<std::int32_t>(items.size()));
    }
    const auto& type = static_cast<const arrow::MapType&>(*type_);
    Column key_column = make_column(keys, type.key_type(), /*is_declared=*/true);
    if (!key_column) return key_column;
    Column item_column = make_column(items, type.item_type(), is_declared_);
    if (!item_column) return item_column;
    return std::make_shared<arrow::MapArray>(type_, cells_.size(),
                                             arrow::Buffer::FromVector(std::move(offsets)),
                                             *key_column, *item_column, *valid);
  }

  Column structs() const {
    const auto valid = validity(kObject);
    if (!valid) return std::unexpected(valid.error());
    const auto members = members_of(cells_);
    if (!members) return std::unexpected(members.error());
    const Member absent;
    std::vector<const Member*> by_field(type_->num_fields(), &absent);
    for (const Member& member : *members) {
      const int index =
          static_cast<const arrow::StructType&>(*type_).GetFieldIndex(std::string(member.name));
      if (index >= 0) {
        by_field[index] = &member;
      } else if (const auto first = std::ranges::find_if_not(member.cells, is_null);
                 first != member.cells.end()) {
        return std::unexpected(
            Misfit{(*first)->row, fmt::format("the key {:?} is new", member.name)});
      }
    }
    arrow::ArrayVector columns;
    for (int i = 0; i < type_->num_fields(); ++i) {
      const Member& member = *by_field[i];
      std::vector<const Cell*> cells(cells_.size());
      for (std::size_t n = 0; n < member.cells.size(); ++n)
        cells[member.owners[n]] = member.cells[n];
      Column column = make_column(cells, type_->field(i)->type(), is_declared_);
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

}  // namespace penstock::inline formats
