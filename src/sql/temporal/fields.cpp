// The functions that take a part of a timestamp, or round one down.

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <arrow/type.h>
#include <fmt/format.h>

#include "base/text/text.h"
#include "sql/temporal/calendar.h"
#include "sql/temporal/functions.h"
#include "sql/temporal/parse_text.h"
#include "sql/temporal/ticks.h"

namespace penstock::sql::temporal {
namespace {

struct Part {
  std::string_view name;
  bool needs_date;
  std::int64_t (*of)(Nanos);
};

template <std::int64_t Step, std::int64_t Within>
std::int64_t count_of(Nanos moment) {
  return floor_mod(moment, Within) / Step;
}

std::int64_t month_of(Nanos moment) { return CivilDate::containing(moment).month; }

constexpr auto kParts = std::to_array<Part>({
    {"year", true, [](Nanos moment) { return CivilDate::containing(moment).year; }},
    {"quarter", true, [](Nanos moment) { return (month_of(moment) + 2) / 3; }},
    {"month", true, month_of},
    {"week", true, iso_week},
    {"day", true, [](Nanos moment) -> std::int64_t { return CivilDate::containing(moment).day; }},
    {"doy", true, day_of_year},
    {"dow", true, day_of_week},
    {"hour", false, count_of<kNanosPerHour, kNanosPerDay>},
    {"minute", false, count_of<kNanosPerMinute, kNanosPerHour>},
    {"second", false, count_of<kNanosPerSecond, kNanosPerMinute>},
    {"millisecond", false, count_of<kNanosPerMilli, kNanosPerMinute>},
    {"microsecond", false, count_of<kNanosPerMicro, kNanosPerMinute>},
});

Binding integer_part(std::function<Nanos(std::int64_t)> part) {
  return {arrow::int32(),
          ticks_kernel([part = std::move(part)](std::string_view /*name*/,
                                                std::int64_t ticks) -> Result<std::int32_t> {
            const Nanos value = part(ticks);
            if (value == static_cast<std::int32_t>(value)) return static_cast<std::int32_t>(value);
            return fail("the result is out of range for INT", "the part 'epoch' gives a DOUBLE");
          })};
}

Binding epoch_part(const Scale& scale) {
  const auto seconds_per_tick = static_cast<double>(std::max(scale.tick() / kNanosPerSecond, 1L));
  const auto ticks_per_second = static_cast<double>(std::max(kNanosPerSecond / scale.tick(), 1L));
  return {arrow::float64(), ticks_kernel([=](std::string_view /*name*/, std::int64_t ticks) {
            return static_cast<double>(ticks) * seconds_per_tick / ticks_per_second;
          })};
}

std::optional<Binding> bind_date_part(Call& call) {
  if (!call.expect_count(2, 2)) return std::nullopt;
  const std::optional<std::string> written = call.constant_text(0);
  if (!written) return std::nullopt;
  const TimeUnit* unit = find_unit(*written);
  std::string name = unit != nullptr ? std::string(unit->name) : ascii_lower(*written);
  if (name == "qtr") name = "quarter";

  if (name == "epoch" && is_interval(call.type(1)) &&
      !call.cast(1, arrow::duration(arrow::TimeUnit::NANO))) {
    return std::nullopt;
  }
  const bool is_ready = is_date(call.type(1)) || is_time(call.type(1)) || is_duration(call.type(1));
  if (!is_ready && !expect_timestamp(call, 1)) return std::nullopt;
  const Type type = call.type(1);
  const Scale scale(type);
  if (name == "epoch") return epoch_part(scale);

  if (is_duration(type)) {
    if (unit != nullptr && unit->nanos >= kNanosPerSecond) {
      return integer_part([=](std::int64_t ticks) { return scale.nanos(ticks) / unit->nanos; });
    }
  } else if (const auto* part = std::ranges::find(kParts, name, &Part::name);
             part != kParts.end() && !(part->needs_date && is_time(type))) {
    return integer_part([=](std::int64_t ticks) { return part->of(scale.local(ticks)); });
  }
  return call.error(
      call.span(0),
      fmt::format("the part '{:.100}' is not supported for {}", *written, type_name(type)),
      "a timestamp has year, quarter, month, week, day, doy, dow, hour, minute, second, "
      "millisecond, microsecond and epoch");
}

// Empty if the name is not that of a precision.
std::function<Nanos(Nanos)> truncation(const std::string& name) {
  const TimeUnit* unit = find_unit(name);
  const bool is_quarter = name == "quarter";
  if (!is_quarter && (unit == nullptr || unit->name != name || unit->months > 12)) return {};
  if (const int months = is_quarter ? 3 : static_cast<int>(unit->months); months > 0) {
    return [months](Nanos moment) {
      const CivilDate date = CivilDate::containing(moment);
      return CivilDate{date.year, date.month - ((date.month - 1) % months)}.midnight();
    };
  }
  if (name == "week") {
    return [](Nanos moment) {
      return floor_to(moment, kNanosPerDay) - (Nanos{days_since_monday(moment)} * kNanosPerDay);
    };
  }
  return [unit](Nanos moment) { return floor_to(moment, unit->nanos); };
}

std::optional<Binding> bind_date_trunc(Call& call) {
  if (!call.expect_count(2, 2)) return std::nullopt;
  const std::optional<std::string> name = call.constant_text(0);
  if (!name || !expect_timestamp(call, 1)) return std::nullopt;
  auto truncate = truncation(ascii_lower(*name));
  if (!truncate) {
    return call.error(call.span(0), fmt::format("the precision '{:.100}' is not supported", *name),
                      "choose from: year, quarter, month, week, day, hour, minute, second, "
                      "millisecond, microsecond");
  }
  // DataFusion keeps the unit only of a timestamp with no zone.
  const std::string zone = zone_of(call.type(1));
  if (!zone.empty() && !call.cast(1, nano_timestamp(zone))) return std::nullopt;
  const Type type = call.type(1);
  return Binding{type, row_kernel([truncate = std::move(truncate), scale = Scale(type)](
                                      std::string_view /*name*/, std::int64_t ticks) {
                   return scale.ticks(truncate(scale.local(ticks)) - scale.offset());
                 })};
}

Result<Nanos> start_of_bin(const Interval& stride, Nanos moment, Nanos origin) {
  const Nanos length = (Nanos{stride.days} * kNanosPerDay) + stride.nanos;
  if (stride.months == 0 && length > 0) {
    const Nanos rest = (moment - origin) % length;
    return moment - (rest < 0 ? rest + length : rest);
  }
  if (stride.months <= 0 || stride.days != 0 || stride.nanos != 0) {
    return fail("the stride must be positive, and cannot mix months with shorter units",
                "write one such as INTERVAL '15 minutes' or INTERVAL '3 months'");
  }
  const CivilDate from = CivilDate::containing(origin);
  const CivilDate to = CivilDate::containing(moment);
  const std::int64_t apart = ((to.year - from.year) * 12) + to.month - from.month;
  const std::int64_t months = apart - floor_mod(apart, stride.months);
  const Nanos start = add_months(origin, months);
  return start <= moment ? start : add_months(origin, months - stride.months);
}

std::optional<Binding> bind_date_bin(Call& call) {
  if (!call.expect_count(2, 3)) return std::nullopt;
  const Type stride = call.type(0);
  if (!is_interval(stride) && !is_text(stride) && !is_untyped_null(stride)) {
    return wrong_type(call, 0, "an interval");
  }
  // DataFusion keeps the unit only if no argument needs converting.
  const bool keeps_unit = is_interval(stride) && zone_of(call.type(1)).empty() &&
                          (call.size() == 2 || call.type(2)->Equals(*nano_timestamp()));
  if (!call.cast(0, arrow::month_day_nano_interval()) || !expect_timestamp(call, 1) ||
      (call.size() == 3 && !expect_timestamp(call, 2))) {
    return std::nullopt;
  }
  std::string zone = zone_of(call.type(1));
  if (zone.empty() && call.size() == 3 && !zone_of(call.type(2)).empty()) zone = kUtc;
  const Type type = keeps_unit ? call.type(1) : nano_timestamp(zone);
  const auto bin = [source = Scale(call.type(1)), start = Scale(call.type(call.size() - 1)),
                    result = Scale(type)](Interval every, std::int64_t ticks,
                                          std::int64_t origin) -> Result<std::int64_t> {
    return result.ticks(TRY(start_of_bin(every, source.nanos(ticks), start.nanos(origin))));
  };
  if (call.size() == 3) return Binding{type, row_kernel(bin)};
  return Binding{
      type, row_kernel([bin](Interval every, std::int64_t ticks) { return bin(every, ticks, 0); })};
}

}  // namespace

void add_fields(FunctionRegistry& registry) {
  registry.add({.name = "date_part",
                .aliases = {"datepart"},
                .signature = "date_part(part, value) or EXTRACT(part FROM value)",
                .description =
                    "The year, quarter, month, week (ISO), day, doy, dow (Sunday is 0), "
                    "hour, minute, second, millisecond or microsecond (these two include "
                    "the seconds) as an INT, or epoch: seconds since 1970 as a DOUBLE. "
                    "A difference of timestamps gives its whole length in the unit.",
                .example = {"date_part('hour', to_timestamp(1700000000))", "22"},
                .bind = bind_date_part});
  registry.add(
      {.name = "date_trunc",
       .aliases = {"datetrunc"},
       .signature = "date_trunc(precision, timestamp)",
       .description = "The start of the year, quarter, month, week (Monday), day, hour, "
                      "minute, second, millisecond or microsecond.",
       .example = {"date_trunc('day', to_timestamp(1700000000))", R"("2023-11-14T00:00:00")"},
       .bind = bind_date_trunc});
  registry.add({.name = "date_bin",
                .signature = "date_bin(stride, timestamp[, origin])",
                .description = "Rounds down to a whole number of strides from the origin, which is "
                               "the start of 1970 in UTC unless given.",
                .example = {"date_bin(INTERVAL '15 minutes', to_timestamp(1700000000))",
                            R"("2023-11-14T22:00:00")"},
                .bind = bind_date_bin});
}

}  // namespace penstock::sql::temporal
