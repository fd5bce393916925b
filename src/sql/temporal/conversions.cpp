// The functions that make dates and timestamps from numbers and text, and numbers from them.

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <arrow/type.h>
#include <fmt/format.h>

#include "sql/exec/cast.h"
#include "sql/exec/scalar.h"
#include "sql/temporal/format.h"
#include "sql/temporal/functions.h"
#include "sql/temporal/parse_text.h"
#include "sql/temporal/ticks.h"

namespace penstock::sql::temporal {
namespace {

using Unit = arrow::TimeUnit;

// Dates round down. In timestamps DataFusion drops the finer digits, which before 1970 rounds up.
Result<std::int64_t> ticks_of(Nanos moment, const Scale& scale) {
  return scale.ticks(scale.tick() == kNanosPerDay ? moment : moment - (moment % scale.tick()));
}

// Reads the first argument by the first of the others that fits it.
struct FormattedText {
  std::vector<std::optional<Format>> compiled;  // For each format, if it is constant.
  Scale scale;

  Result<std::optional<std::int64_t>> read(const std::vector<Reader<std::string_view>>& arguments,
                                           std::int64_t row) const {
    if (arguments[0].is_null(row)) return std::nullopt;
    const std::string_view text = arguments[0][row];
    std::optional<std::string_view> tried;
    for (std::size_t i = 1; i < arguments.size(); ++i) {
      if (arguments[i].is_null(row)) continue;
      tried = arguments[i][row];
      std::optional<Format> own;
      if (!compiled[i - 1]) own = TRY(Format::for_reading(*tried));
      if (const auto moment = (own ? own : compiled[i - 1])->read(text)) {
        return TRY(ticks_of(*moment, scale));
      }
    }
    if (!tried) return std::nullopt;
    return fail(fmt::format("'{:.100}' is not a date in the format '{:.100}'", text, *tried),
                "add a format that fits as a further argument, or guard the call with CASE");
  }

  Result<Vector> operator()(const Invocation& call) const {
    const std::vector<Reader<std::string_view>> arguments(call.arguments.begin(),
                                                          call.arguments.end());
    return write_rows<std::int64_t>(call, [&](std::int64_t row) { return read(arguments, row); });
  }
};

std::optional<Binding> bind_formatted(Call& call, const Type& type) {
  FormattedText kernel{.scale = Scale(type)};
  if (!call.coerce(0, arrow::utf8())) return std::nullopt;
  for (std::size_t i = 1; i < call.size(); ++i) {
    if (!call.coerce(i, arrow::utf8())) return std::nullopt;
    std::optional<Format>& compiled = kernel.compiled.emplace_back();
    const auto pattern = constant_of<std::string_view>(*call.arguments()[i]);
    if (!pattern) continue;
    Result<Format> format = Format::for_reading(*pattern);
    if (!format) return report(call, i, format.error());
    compiled = std::move(*format);
  }
  return Binding{type, with_wide_ticks(std::move(kernel))};
}

Binding timestamp_of_text(const Type& type) {
  return {type, row_kernel([scale = Scale(type)](std::string_view text) -> Result<std::int64_t> {
            const std::optional<Nanos> moment = TRY(timestamp_from_text(text, 0));
            if (moment) return ticks_of(*moment, scale);
            return fail(fmt::format("cannot convert '{:.100}' to TIMESTAMP", text),
                        "the form is '2024-01-31 12:30:00'; give any other as a second argument, "
                        "or CAST digits to BIGINT");
          })};
}

// For a count of steps that are `step` nanoseconds long.
std::optional<Binding> bind_count(Call& call, const Type& type, std::int64_t step) {
  if (!call.cast(0, arrow::int64())) return std::nullopt;
  return Binding{.type = type,
                 .kernel = ticks_kernel([step, scale = Scale(type)](std::int64_t count) {
                   return scale.ticks(Nanos{count} * step);
                 }),
                 .leading_arguments = 1};
}

std::optional<Binding> bind_as_cast(Call& call, const Type& type) {
  if (!call.cast(0, type)) return std::nullopt;
  return Binding{.type = type,
                 .kernel = [](const Invocation& run) -> Result<Vector> { return run.arguments[0]; },
                 .leading_arguments = 1};
}

std::optional<Binding> bind_timestamp(Call& call, Unit::type unit, std::int64_t step) {
  if (!call.expect_count(1)) return std::nullopt;
  const Type from = call.type(0);
  const Type type = arrow::timestamp(unit, zone_of(from));
  if (call.size() > 1) return bind_formatted(call, type);
  if (is_text(from)) return timestamp_of_text(type);
  if (is_whole_number(from)) return bind_count(call, type, step);
  if (is_timestamp(from) || is_date(from) || is_untyped_null(from)) return bind_as_cast(call, type);
  return wrong_type(call, 0, "an integer, text or a timestamp");
}

std::optional<Binding> bind_to_timestamp(Call& call) {
  if (call.size() != 1 || !is_double(call.type(0))) {
    return bind_timestamp(call, Unit::NANO, kNanosPerSecond);
  }
  const Type type = nano_timestamp();
  return Binding{type, row_kernel([scale = Scale(type)](double seconds) {
                   // Any value beyond this, and NaN, is as much out of range as this is.
                   constexpr double kFar = 1e30;
                   const double nanos = seconds * kNanosPerSecond;
                   return scale.ticks(static_cast<Nanos>(std::abs(nanos) < kFar ? nanos : kFar));
                 })};
}

std::optional<Binding> bind_from_unixtime(Call& call) {
  if (!call.expect_count(1, 2)) return std::nullopt;
  if (!is_whole_number(call.type(0)) && !is_untyped_null(call.type(0))) {
    return wrong_type(call, 0, "an integer");
  }
  const std::optional<std::string> zone = call.size() == 2 ? constant_zone(call, 1) : "";
  if (!zone) return std::nullopt;
  return bind_count(call, arrow::timestamp(Unit::SECOND, *zone), kNanosPerSecond);
}

std::optional<Binding> bind_to_unixtime(Call& call) {
  if (call.size() == 1 && (is_whole_number(call.type(0)) || is_double(call.type(0)))) {
    return bind_as_cast(call, arrow::int64());
  }
  std::optional<Binding> moment = bind_timestamp(call, Unit::SECOND, kNanosPerSecond);
  if (!moment) return std::nullopt;
  return chain(std::move(*moment),
               {arrow::int64(), row_kernel([](std::int64_t seconds) { return seconds; })});
}

std::optional<Binding> bind_to_date(Call& call) {
  if (!call.expect_count(1)) return std::nullopt;
  if (call.size() > 1) return bind_formatted(call, arrow::date32());
  return bind_as_cast(call, arrow::date32());
}

std::optional<Binding> bind_make_date(Call& call) {
  if (!call.expect_count(3, 3)) return std::nullopt;
  for (std::size_t i = 0; i < call.size(); ++i) {
    const Type type = call.type(i);
    if (!is_whole_number(type) && !is_text(type) && !is_untyped_null(type)) {
      return wrong_type(call, i, "an integer");
    }
    if (!call.cast(i, arrow::int32())) return std::nullopt;
  }
  return Binding{
      arrow::date32(),
      ticks_kernel([scale = Scale(arrow::date32())](std::int32_t year, std::int32_t month,
                                                    std::int32_t day) -> Result<std::int64_t> {
        const CivilDate date{year, month, day};
        if (date.exists()) return scale.ticks(date.midnight());
        return fail(fmt::format("the year {} has no day {} in month {}", year, day, month),
                    "the order is year, month, day; months and days count from 1");
      })};
}

std::optional<Binding> bind_at_time_zone(Call& call) {
  const std::optional<std::string> zone = constant_zone(call, 1);
  if (!zone) return std::nullopt;
  if (!is_text(call.type(0)) && !expect_timestamp(call, 0)) return std::nullopt;
  return bind_as_cast(call, nano_timestamp(*zone));
}

void add_unit_form(FunctionRegistry& registry, std::string_view suffix, Unit::type unit,
                   std::string_view unit_name, std::string_view result) {
  const std::string name = fmt::format("to_timestamp_{}", suffix);
  const std::int64_t step = nanos_per_tick(*arrow::timestamp(unit));
  registry.add({.name = name,
                .signature = name + "(value[, format, ...])",
                .description = fmt::format(
                    "As to_timestamp, but an integer and the result count {}.", unit_name),
                .example = {name + "(1500)", fmt::format("\"1970-01-01T00:{}\"", result)},
                .bind = [unit, step](Call& call) { return bind_timestamp(call, unit, step); }});
}

}  // namespace

void add_conversions(FunctionRegistry& registry) {
  registry.add({.name = "to_timestamp",
                .signature = "to_timestamp(value[, format, ...])",
                .description = "A timestamp in nanoseconds, from seconds since 1970 or from text. "
                               "Text is ISO 8601, or in the first format that fits; see to_char.",
                .example = {"to_timestamp(1700000000)", R"("2023-11-14T22:13:20")"},
                .bind = bind_to_timestamp});
  add_unit_form(registry, "seconds", Unit::SECOND, "seconds", "25:00");
  add_unit_form(registry, "millis", Unit::MILLI, "milliseconds", "00:01.500");
  add_unit_form(registry, "micros", Unit::MICRO, "microseconds", "00:00.001500");
  add_unit_form(registry, "nanos", Unit::NANO, "nanoseconds", "00:00.000001500");
  registry.add({.name = "from_unixtime",
                .signature = "from_unixtime(seconds[, zone])",
                .description = "A timestamp in seconds. The zone is 'UTC' or a fixed offset.",
                .example = {"from_unixtime(0, '+02:00')", R"("1970-01-01T02:00:00+02:00")"},
                .bind = bind_from_unixtime});
  registry.add({.name = "to_unixtime",
                .signature = "to_unixtime(value[, format, ...])",
                .description = "The whole seconds since 1970 of a timestamp, a date or text.",
                .example = {"to_unixtime('2023-11-14T22:13:20Z')", "1700000000"},
                .bind = bind_to_unixtime});
  registry.add({.name = "to_date",
                .signature = "to_date(value[, format, ...])",
                .description = "A date, from text, a timestamp or a count of days since 1970.",
                .example = {"to_date('31/01/2024', '%d/%m/%Y')", R"("2024-01-31")"},
                .bind = bind_to_date});
  registry.add({.name = "make_date",
                .signature = "make_date(year, month, day)",
                .description = "That date. It is an error if there is none.",
                .example = {"make_date(2024, 2, 29)", R"("2024-02-29")"},
                .bind = bind_make_date});
  registry.add({.name = "AT TIME ZONE",
                .signature = "timestamp AT TIME ZONE zone",
                .description = "The same instant in the zone, which is 'UTC' or a fixed offset. A "
                               "timestamp with no zone is taken as that zone's local time.",
                .example = {"from_unixtime(0, 'UTC') AT TIME ZONE '-05:00'",
                            R"("1969-12-31T19:00:00-05:00")"},
                .bind = bind_at_time_zone});
}

}  // namespace penstock::sql::temporal
