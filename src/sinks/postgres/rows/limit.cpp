#include "sinks/postgres/rows/limit.h"

#include <algorithm>
#include <array>
#include <utility>

#include <arrow/array.h>
#include <fmt/format.h>

#include "base/text/json.h"
#include "base/text/text.h"
#include "base/wide/wide_decimal.h"
#include "base/wide/wide_int.h"
#include "sinks/digits.h"
#include "sinks/postgres/positions.h"
#include "sinks/postgres/rows/rejection.h"

namespace penstock::sinks::pg {
namespace {

using arrow::Type;
using Kind = Limit::Kind;

constexpr std::size_t kMaxShownBytes = 100;
constexpr std::int64_t kModifierOffset = 4;  // Postgres adds it to a length or a scale.
constexpr std::array<std::int64_t, 7> kMicrosPerPlace{1'000'000, 100'000, 10'000, 1000, 100, 10, 1};

// Each column's type below any domains, if it is built in.
constexpr std::string_view kBaseTypes = R"(
    WITH RECURSIVE layer (name, type, modifier) AS (
        SELECT attname, atttypid, atttypmod FROM pg_catalog.pg_attribute
        WHERE attrelid = $1 AND attnum > 0 UNION ALL
        SELECT name, typbasetype, typtypmod FROM layer
        JOIN pg_catalog.pg_type t ON t.oid = layer.type WHERE typtype = 'd')
    SELECT name, typname, CASE typname WHEN 'money' THEN scale(0::money::numeric) ELSE modifier END
    FROM layer JOIN pg_catalog.pg_type t ON t.oid = layer.type
    WHERE typtype = 'b' AND typnamespace = 'pg_catalog'::regnamespace)";

struct BaseType {
  std::string_view name;
  std::int64_t modifier;  // Negative for none. For money, its places.

  bool is(std::initializer_list<std::string_view> names) const {
    return std::ranges::contains(names, name);
  }
};

// Empty unless the type is one of exact numbers.
std::optional<std::int64_t> places_of(const arrow::DataType& type) {
  if (arrow::is_integer(type.id()) || wide_division(type)) return 0;
  if (arrow::is_decimal(type.id())) return static_cast<const arrow::DecimalType&>(type).scale();
  return wide_decimal_size(type).transform([](DecimalSize size) { return size.scale; });
}

std::optional<std::int64_t> places_of(const BaseType& type) {
  if (type.is({"int2", "int4", "int8"})) return 0;
  if (type.name == "money") return type.modifier;
  if (type.name != "numeric") return std::nullopt;
  if (type.modifier < 0) return Limit::kAnyPlaces;
  // The low 11 bits are a signed number.
  constexpr std::int64_t kSpan = 2048;
  const std::int64_t scale = (type.modifier - kModifierOffset) % kSpan;
  return scale < kSpan / 2 ? scale : scale - kSpan;
}

Limit number_limit(const arrow::DataType& from, const BaseType& to) {
  const auto given = places_of(from);
  const bool is_text = from.id() == Type::STRING;
  if (!given && !is_text && from.id() != Type::FLOAT && from.id() != Type::DOUBLE) return {};
  if (const auto kept = places_of(to)) {
    if (given && *given <= *kept) return {};
    // Postgres itself takes no text for a number, and only six digits of a REAL.
    const bool by_text = is_text || (from.id() == Type::FLOAT && to.name == "numeric");
    return {Kind::kPlaces, *kept, "NUMERIC", by_text};
  }
  if (to.name == "float4" && from.id() != Type::FLOAT) {
    return {Kind::kFloat, 0, from.id() == Type::DOUBLE ? "DOUBLE PRECISION" : "NUMERIC", is_text};
  }
  if (to.name == "float8" && (given || is_text)) return {Kind::kDouble, 0, "NUMERIC", is_text};
  return {};
}

Limit time_limit(const BaseType& to) {
  const bool has_places = to.modifier >= 0 && to.modifier + 1 < std::ssize(kMicrosPerPlace);
  if (!has_places || !to.is({"timestamp", "timestamptz", "time", "timetz"})) return {};
  return {Kind::kMicros, kMicrosPerPlace.at(to.modifier), ascii_upper(to.name)};
}

Limit limit_of(const arrow::DataType& from, const BaseType& to) {
  if (from.id() == Type::TIMESTAMP || arrow::is_time(from.id())) return time_limit(to);
  if (from.id() == Type::STRING) {
    // Postgres refuses longer text, unless what is too much is blanks.
    if (to.is({"varchar", "bpchar"}) && to.modifier >= 0) {
      return {Kind::kCharacters, to.modifier - kModifierOffset, "TEXT"};
    }
    if (to.name == "name") return {Kind::kBytes, postgres::kMaxNameBytes, "TEXT"};
    if (to.name == "char") return {Kind::kBytes, 1, "TEXT"};
  }
  return number_limit(from, to);
}

std::string_view string_at(const arrow::Array& values, std::int64_t row) {
  return static_cast<const arrow::StringArray&>(values).GetView(row);
}

double double_at(const arrow::Array& values, std::int64_t row) {
  return static_cast<const arrow::DoubleArray&>(values).Value(row);
}

std::string text_at(const arrow::Array& values, std::int64_t row) {
  if (values.type_id() == Type::STRING) return std::string(string_at(values, row));
  if (values.type_id() == Type::DOUBLE) return without_noise(double_at(values, row));
  return unquoted_text(values, row);
}

bool holds_number(const Limit& limit, const arrow::Array& values, std::int64_t row) {
  if (limit.kind == Kind::kFloat && values.type_id() == Type::DOUBLE) {
    return fits_float(double_at(values, row));
  }
  const auto number = Digits::parse(trim(text_at(values, row)));
  // NaN and the infinities are stored as they are, or refused by the server.
  if (!number) return values.type_id() != Type::STRING;
  if (limit.kind == Kind::kPlaces) return number->ends_within(limit.size);
  return limit.kind == Kind::kFloat ? reads_back<float>(*number) : reads_back<double>(*number);
}

bool holds(const Limit& limit, const arrow::Array& values, std::int64_t row) {
  switch (limit.kind) {
    case Kind::kMicros:
      return postgres::micros_at(values, row) % limit.size == 0;
    case Kind::kCharacters:
      return std::ssize(string_at(values, row)) <= limit.size ||
             std::cmp_less_equal(count_characters(string_at(values, row)), limit.size);
    case Kind::kBytes:
      return std::ssize(string_at(values, row)) <= limit.size;
    default:
      return holds_number(limit, values, row);
  }
}

std::unexpected<Error> misfit(const Table& table, const Table::Column& column,
                              std::string_view value) {
  const Limit& limit = column.limit;
  std::string_view remedy = "to round it, use round or CAST in SQL";
  std::string_view wider = limit.wider_type;
  if (limit.kind == Kind::kMicros) {
    remedy = "to round it, use date_trunc or CAST in SQL";
  } else if (limit.kind == Kind::kCharacters || limit.kind == Kind::kBytes) {
    remedy = "to shorten it, use left in SQL";
  } else if (!Digits::parse(trim(value))) {
    remedy = "to store NULL for what is not a number, use TRY_CAST in SQL";
    wider = "TEXT";
  }
  return reject(fmt::format("the column '{}' is {}, which cannot hold {:?}{} unchanged",
                            column.name, column.stored.type_name, value.substr(0, kMaxShownBytes),
                            value.size() > kMaxShownBytes ? "..." : ""),
                fmt::format("{}; to keep it, run {}", remedy, table.retyping(column, wider)));
}

}  // namespace

Result<> find_limits(Connection& connection, Table& table, std::stop_token stop) {
  const Reply types = TRY(connection.execute(std::string(kBaseTypes), {table.oid}, stop));
  for (int row = 0; row < types.size(); ++row) {
    const auto column = std::ranges::find(table.columns, types.text(row, 0), &Table::Column::name);
    if (column == table.columns.end()) continue;
    const BaseType type{types.text(row, 1), types.integer(row, 2)};
    column->limit = limit_of(*column->input_type, type);
  }
  return {};
}

Result<> check_limits(Changes changes, const Table& table) {
  for (const Table::Column& column : table.columns) {
    if (column.limit.kind == Kind::kNone) continue;
    const bool is_key = std::ranges::contains(table.key, column.name);
    const Batch* batch = nullptr;
    std::shared_ptr<arrow::Array> values;
    for (const Change& change : changes) {
      if (std::exchange(batch, change.batch) != change.batch) {
        values = batch->rows->column(column.input_index);
      }
      if ((change.deletes && !is_key) || values->IsNull(change.row)) continue;
      if (!holds(column.limit, *values, change.row)) {
        return misfit(table, column, text_at(*values, change.row));
      }
    }
  }
  return {};
}

Result<> check_types_unchanged(Connection& connection, const Table& table, std::stop_token stop) {
  const Reply types = TRY(connection.execute_recurring(
      fmt::format("SELECT attname, pg_catalog.format_type(atttypid, atttypmod) "
                  "FROM pg_catalog.pg_attribute WHERE attrelid = {}::oid AND attnum > 0",
                  table.oid),
      {}, stop));
  for (int row = 0; row < types.size(); ++row) {
    const Table::Column* column = table.find(types.text(row, 0));
    if (column == nullptr || column->stored.type_name == types.text(row, 1)) continue;
    return resume_because(fmt::format("the column '{}' of {} has become {}", column->name,
                                      table.name.quoted(), types.text(row, 1)));
  }
  return {};
}

}  // namespace penstock::sinks::pg
