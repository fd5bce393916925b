#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <fmt/format.h>

#include "base/text/text.h"
#include "sql/temporal/parse_text.h"
#include "sql/temporal/rules.h"
#include "sql/temporal/ticks.h"

namespace penstock::sql::temporal {
namespace {

using MaybeTicks = Result<std::optional<std::int64_t>>;

MaybeTicks under(OnBadValue policy, const Result<std::int64_t>& ticks) {
  if (ticks) return *ticks;
  if (policy == OnBadValue::kGiveNull) return std::nullopt;
  return std::unexpected(ticks.error());
}

std::unexpected<Error> unreadable(std::string_view text, const Type& to) {
  std::string_view sample = "2024-01-31 12:30:00";
  if (is_date(to)) sample = "2024-01-31";
  if (is_time(to)) sample = "12:30:00";
  if (is_interval(to)) sample = "1 day 2 hours";
  return fail(fmt::format("cannot convert '{:.100}' to {}", text, type_name(to)),
              fmt::format("the form is '{}'; TRY_CAST gives NULL for any other", sample));
}

Result<std::optional<Nanos>> read(std::string_view text, const Type& to, const Scale& scale) {
  if (is_date(to)) return date_from_text(text);
  if (is_timestamp(to)) return timestamp_from_text(text, scale.offset());
  if (const auto ticks = parse_int64(text)) return scale.nanos(*ticks);
  return time_from_text(text);
}

std::optional<Binding> from_text(const Type& to, OnBadValue policy) {
  if (is_interval(to)) {
    return Binding{to, row_kernel([=](std::string_view text) -> Result<std::optional<Interval>> {
                     const std::optional<Interval> interval = TRY(interval_from_text(text));
                     if (interval || policy == OnBadValue::kGiveNull) return interval;
                     return unreadable(text, to);
                   })};
  }
  if (!is_date(to) && !is_time(to) && !is_timestamp(to)) return std::nullopt;
  return Binding{to, ticks_kernel([=, scale = Scale(to)](std::string_view text) -> MaybeTicks {
                   const std::optional<Nanos> value = TRY(read(text, to, scale));
                   if (value) return under(policy, scale.ticks(*value));
                   if (policy == OnBadValue::kGiveNull) return std::nullopt;
                   return unreadable(text, to);
                 })};
}

Binding mapped(const Type& to, OnBadValue policy, std::function<Nanos(std::int64_t)> value) {
  return {to,
          ticks_kernel([policy, scale = Scale(to), value = std::move(value)](std::int64_t ticks) {
            return under(policy, scale.ticks(value(ticks)));
          })};
}

std::optional<Binding> from_integer(const Type& from, const Type& to, OnBadValue policy) {
  auto widen = bind_cast(from, arrow::int64(), policy);
  std::int64_t step = nanos_per_tick(*to);
  if (!widen || step == 0) return std::nullopt;
  // A number counts the type's own ticks, but for this one case that DataFusion reads as seconds.
  if (from->id() == arrow::Type::INT64 && is_timestamp(to) && step == 1 &&
      policy == OnBadValue::kFail) {
    step = kNanosPerSecond;
  }
  return chain(std::move(*widen),
               mapped(to, policy, [step](std::int64_t count) { return Nanos{count} * step; }));
}

std::optional<Binding> to_number(const Type& to, OnBadValue policy) {
  auto narrow = bind_cast(arrow::int64(), to, policy);
  if (!narrow) return std::nullopt;
  return chain({arrow::int64(), ticks_kernel([](std::int64_t ticks) { return ticks; })},
               std::move(*narrow));
}

std::optional<Binding> from_interval(const Type& to) {
  if (is_text(to)) {
    return Binding{to, row_kernel([](std::string& out, Interval interval) {
                     append_interval(out, interval);
                   })};
  }
  if (!is_duration(to)) return std::nullopt;
  return Binding{to, row_kernel([scale = Scale(to)](Interval interval) -> Result<std::int64_t> {
                   if (interval.months != 0) {
                     return fail("an interval of months or years has no fixed length",
                                 "give it in days, or add it to one of the timestamps");
                   }
                   return scale.ticks((Nanos{interval.days} * kNanosPerDay) + interval.nanos);
                 })};
}

Binding duration_to_interval(const Scale& source, const Type& to, OnBadValue policy) {
  return {to, row_kernel([=](std::int64_t ticks) -> Result<std::optional<Interval>> {
            const auto interval = make_interval(0, 0, source.nanos(ticks));
            if (interval || policy == OnBadValue::kGiveNull) return interval;
            return fail("the result is out of range for INTERVAL",
                        "a duration of up to 292 years converts");
          })};
}

std::optional<Binding> between_ticks(const Type& from, const Type& to, OnBadValue policy) {
  const Scale source(from);
  const Scale target(to);
  const bool is_moment = is_timestamp(from) || is_date(from);
  if ((is_moment && is_timestamp(to)) || (is_duration(from) && is_duration(to)) ||
      (is_time(from) && is_time(to))) {
    // A value with no zone is a clock's reading in the zone that it gains.
    const std::int64_t shift = zone_of(from).empty() ? target.offset() : 0;
    return mapped(to, policy, [=](std::int64_t ticks) {
      const Nanos value = source.nanos(ticks);
      // DataFusion drops the finer digits, which before 1970 rounds up.
      return value - (value % target.tick()) - shift;
    });
  }
  if (is_moment && is_date(to)) {
    return mapped(to, policy,
                  [=](std::int64_t ticks) { return floor_to(source.local(ticks), kNanosPerDay); });
  }
  if (is_timestamp(from) && is_time(to)) {
    return mapped(to, policy,
                  [=](std::int64_t ticks) { return floor_mod(source.local(ticks), kNanosPerDay); });
  }
  if (is_duration(from) && is_interval(to)) return duration_to_interval(source, to, policy);
  return std::nullopt;
}

}  // namespace

std::optional<Binding> bind_own_cast(const Type& from, const Type& to, OnBadValue policy) {
  if (has_named_zone(from) || has_named_zone(to)) return std::nullopt;
  if (is_text(from)) return from_text(to, policy);
  if (arrow::is_integer(from->id())) return from_integer(from, to, policy);
  if (is_interval(from)) return from_interval(to);
  if (nanos_per_tick(*from) == 0) return std::nullopt;
  if (is_text(to)) {
    return Binding{to, ticks_kernel([text = TimeText(*from)](std::string& out, std::int64_t ticks) {
                     text.append(out, ticks);
                   })};
  }
  const bool is_fractional = arrow::is_floating(to->id()) || arrow::is_decimal(to->id());
  if (arrow::is_integer(to->id()) || (is_fractional && (is_timestamp(from) || is_duration(from)))) {
    return to_number(to, policy);
  }
  return between_ticks(from, to, policy);
}

}  // namespace penstock::sql::temporal
