#include "lookup/columns.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <ranges>
#include <utility>

#include <arrow/type.h>
#include <fmt/format.h>
#include <re2/re2.h>

#include "base/text/text.h"
#include "base/wide/wide_decimal.h"
#include "sql/exec/cast.h"
#include "sql/numbers/exact.h"
#include "sql/numbers/rules.h"

namespace penstock::lookup {
namespace {

// A NUMERIC without a size: any 256-bit amount, in whole tokens too.
constexpr DecimalSize kUsualNumeric{96, 18};

sql::Type type_named(std::string_view name, int precision, int scale) {
  const auto is = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::contains(names, name);
  };
  if (is({"text", "varchar", "character varying", "citext", "uuid", "json", "jsonb"}))
    return arrow::utf8();
  if (is({"numeric", "decimal"})) {
    if (precision > kMaxWideDecimalDigits || scale > precision) return nullptr;
    return sql::numbers::decimal_type(precision > 0 ? DecimalSize{precision, scale}
                                                    : kUsualNumeric);
  }
  if (is({"timestamp", "timestamp without time zone"}))
    return arrow::timestamp(arrow::TimeUnit::MICRO);
  if (is({"timestamptz", "timestamp with time zone"}))
    return sql::cast_target({.name = "TIMESTAMPTZ", .parameters = {6}}).value();
  if (precision > 0) return nullptr;
  if (is({"boolean", "bool"})) return arrow::boolean();
  if (is({"smallint", "int2"})) return arrow::int16();
  if (is({"integer", "int", "int4"})) return arrow::int32();
  if (is({"bigint", "int8"})) return arrow::int64();
  if (is({"real", "float4"})) return arrow::float32();
  if (is({"double precision", "float8", "float"})) return arrow::float64();
  return is({"date"}) ? arrow::date32() : nullptr;
}

bool is_exact(const sql::Type& type) { return sql::is_number(type) && !sql::is_floating(type); }

Result<sql::Vector> convert(const sql::Vector& values, const sql::Type& to,
                            const sql::Invocation& call) {
  const auto cast = sql::bind_cast(values.type(), to, sql::OnBadValue::kFail);
  return cast->kernel({{&values, 1}, to, call.batch, call.selection, call.context});
}

}  // namespace

Result<Column> Column::of(std::string name, std::string_view postgres_type) {
  static const RE2 written(
      R"(([a-z0-9]+(?: [a-z]+)*?) ?(?:\( ?(\d{1,4}) ?(?:, ?(\d{1,4}) ?)?\))?( with(?:out)? time zone)?)");
  std::string declared = ascii_lower(trim(postgres_type));
  std::string words;
  std::string precision;
  std::string scale;
  std::string zone;
  const auto number = [](const std::string& digits) {
    return static_cast<int>(parse_int64(digits).value_or(0));
  };
  sql::Type type = RE2::FullMatch(declared, written, &words, &precision, &scale, &zone)
                       ? type_named(words + zone, number(precision), number(scale))
                       : nullptr;
  if (type) return Column{std::move(name), std::move(declared), std::move(type)};
  return fail(
      fmt::format("a column cannot have the type '{}'", postgres_type),
      "choose from: text, boolean, smallint, integer, bigint, \"numeric(p,s)\", real, double "
      "precision, date, timestamp, timestamptz, uuid, jsonb. Between { and }, one with a "
      "comma needs quotes");
}

bool Column::takes(const sql::Type& given) const {
  if (!sql::bind_cast(given, type, sql::OnBadValue::kFail)) return false;
  if (sql::is_untyped_null(given) || sql::is_text(given) || sql::is_text(type)) return true;
  if (sql::is_floating(type)) return sql::is_number(given);
  if (is_exact(type)) {
    return is_exact(given) &&
           sql::numbers::size_of(given).scale <= sql::numbers::size_of(type).scale;
  }
  return given->id() == type->id();
}

Result<sql::Vector> Column::parse(const sql::Vector& texts, const sql::Invocation& call) const {
  if (is_exact(type) && !sql::is_integer(type)) {
    const sql::Reader<std::string_view> reader(texts);
    for (std::int64_t row = 0; row < call.size(); ++row) {
      if (reader.is_null(row) || reader[row].find_first_of(".eE") == std::string_view::npos)
        continue;
      const auto number = sql::numbers::WrittenDecimal::parse(trim(reader[row]));
      if (!number || number->places() <= sql::numbers::size_of(type).scale) continue;
      return fail(fmt::format("{:.100} has more places than {} holds", reader[row], declared),
                  "declare the column with more");
    }
  }
  return convert(texts, type, call);
}

Result<std::string> Column::canonical(std::string_view text) const {
  // pandas writes 1.0 in a column of integers that has a gap.
  if (sql::is_integer(type) && text.ends_with(".0")) text.remove_suffix(2);
  const Batch one_row{.positions = {Position{}}};
  const sql::Selection selection(1);
  sql::EvalContext context;
  const sql::Invocation call{{}, type, one_row, selection, context};
  if (const auto value = parse(TRY(sql::make_constant(arrow::utf8(), text)), call)) {
    if (sql::is_number(type)) return std::string(text);
    const sql::Vector written = TRY(convert(*value, arrow::utf8(), call));
    return std::string(sql::Reader<std::string_view>(written)[0]);
  }
  constexpr std::size_t kLongest = 80;
  const bool is_time = type->id() == arrow::Type::TIMESTAMP || type->id() == arrow::Type::DATE32;
  return fail(fmt::format("the column '{}' is {}, and {:?} is not", name, declared,
                          text.substr(0, kLongest)),
              is_time ? "write it as 2026-12-31, with any time as 23:59:00 after it"
                      : "correct it; a number has no separator of thousands, and no more digits or "
                        "places than its type");
}

bool is_zoned(const Column& column) {
  const auto* timestamp = dynamic_cast<const arrow::TimestampType*>(column.type.get());
  return timestamp != nullptr && !timestamp->timezone().empty();
}

void pack(std::string& packed, Value value) {
  const auto length = std::byteswap(value ? static_cast<std::int32_t>(value->size()) : -1);
  packed.append_range(std::bit_cast<std::array<char, sizeof length>>(length));
  packed += value.value_or("");
}

Value unpack(std::string_view packed, std::size_t index) {
  for (std::int32_t length = 0; packed.size() >= sizeof length; --index) {
    std::memcpy(&length, packed.data(), sizeof length);
    length = std::byteswap(length);
    packed.remove_prefix(sizeof length);
    const std::string_view text = packed.substr(0, std::max(length, 0));
    if (index == 0) return length < 0 ? Value() : text;
    packed.remove_prefix(text.size());
  }
  return std::nullopt;
}

Result<std::vector<std::string>> pack_rows(const Columns& columns, const Batch& found,
                                           std::vector<std::int32_t> rows,
                                           sql::EvalContext& context) {
  if (columns.empty() || rows.empty()) return {};
  const sql::Selection selection(std::move(rows));
  std::vector<std::string> packed(selection.size());
  for (const Column& column : columns) {
    const sql::Invocation call{{}, column.type, found, selection, context};
    const sql::Vector given(found.rows->GetColumnByName(column.name), selection.rows());
    const auto typed = [&] {
      return sql::is_text(given.type()) ? column.parse(given, call)
                                        : convert(given, column.type, call);
    };
    const auto where = [&] { return fmt::format("the column '{}'", column.name); };
    const sql::Vector texts = TRY(convert(TRY(during(typed(), where)), arrow::utf8(), call));
    const sql::Reader<std::string_view> reader(texts);
    for (auto&& [row, values] : std::views::enumerate(packed)) {
      // Postgres stores neither, and one such token name must not stop the table.
      std::string text = reader.is_null(row) ? "" : repair_utf8(reader[row]);
      for (std::size_t at = 0; (at = text.find('\0', at)) != std::string::npos;)
        text.replace(at, 1, "\uFFFD");
      pack(values, reader.is_null(row) ? Value() : text);
    }
  }
  return packed;
}

}  // namespace penstock::lookup
