#include <cstddef>
#include <cstdint>
#include <optional>

#include <arrow/type.h>
#include <fmt/format.h>

#include "sql/temporal/calendar.h"
#include "sql/temporal/parse_text.h"
#include "sql/temporal/rules.h"
#include "sql/temporal/ticks.h"

namespace penstock::sql::temporal {
namespace {

bool is_moment(const Type& type) { return is_timestamp(type) || is_date(type); }
bool is_length(const Type& type) { return is_interval(type) || is_duration(type); }

Result<Interval> combine(const Interval& left, Nanos sign, const Interval& right) {
  const auto sum =
      make_interval(left.months + (sign * right.months), left.days + (sign * right.days),
                    left.nanos + (sign * right.nanos));
  if (sum) return *sum;
  return fail("the result is out of range for INTERVAL", "use a larger unit, such as days");
}

Binding bind_sign(const Type& type, int sign) {
  if (is_interval(type)) {
    return Binding{type, row_kernel([sign](Interval value) { return combine({}, sign, value); })};
  }
  return Binding{type, row_kernel([sign, scale = Scale(type)](std::int64_t ticks) {
                   return scale.ticks(sign * scale.nanos(ticks));
                 })};
}

std::optional<Binding> bind_lengths(Call& call, int sign) {
  const Type type = call.type(0);
  if (is_duration(type) && type->Equals(*call.type(1))) {
    return Binding{type,
                   row_kernel([sign, scale = Scale(type)](std::int64_t left, std::int64_t right) {
                     return scale.ticks(scale.nanos(left) + (sign * scale.nanos(right)));
                   })};
  }
  const Type interval = arrow::month_day_nano_interval();
  if (!call.cast(0, interval) || !call.cast(1, interval)) return std::nullopt;
  return Binding{interval, row_kernel([sign](Interval left, Interval right) {
                   return combine(left, sign, right);
                 })};
}

std::optional<Binding> bind_shift(Call& call, std::size_t moment, std::int64_t sign) {
  if (!expect_fixed_zone(call, moment) ||
      !call.cast(1 - moment, arrow::month_day_nano_interval())) {
    return std::nullopt;
  }
  const Type type = call.type(moment);
  // A date moves only by the whole days among the hours.
  const std::int64_t least_step = type->id() == arrow::Type::DATE32 ? kNanosPerDay : 1;
  const auto shift = [=, scale = Scale(type)](std::int64_t ticks, Interval by) {
    const Nanos fixed = (Nanos{by.days} * kNanosPerDay) + by.nanos - (by.nanos % least_step);
    return scale.ticks(add_months(scale.local(ticks), sign * by.months) + (sign * fixed) -
                       scale.offset());
  };
  if (moment == 0) return Binding{type, ticks_kernel(shift)};
  return Binding{
      type, ticks_kernel([shift](Interval by, std::int64_t ticks) { return shift(ticks, by); })};
}

std::optional<Binding> bind_difference(Call& call) {
  const Type common = common_type(call.type(0), call.type(1));
  if (!call.cast(0, common) || !call.cast(1, common)) return std::nullopt;
  auto unit =
      common->id() == arrow::Type::DATE32 ? arrow::TimeUnit::SECOND : arrow::TimeUnit::MILLI;
  if (is_timestamp(common)) unit = static_cast<const arrow::TimestampType&>(*common).unit();
  const Type type = arrow::duration(unit);
  return Binding{type, ticks_kernel([from = Scale(common), to = Scale(type)](std::int64_t left,
                                                                             std::int64_t right) {
                   return to.ticks(from.nanos(left) - from.nanos(right));
                 })};
}

}  // namespace

std::optional<Binding> bind_arithmetic(Call& call) {
  const Type left = call.type(0);
  if (call.size() == 1) {
    if (!is_length(left)) return wrong_type(call, 0, "a number or an interval");
    return bind_sign(left, call.name() == "UNARY -" ? -1 : 1);
  }
  const Type right = call.type(1);
  if (call.name() == "+" || call.name() == "-") {
    const int sign = call.name() == "+" ? 1 : -1;
    if (is_length(left) && is_length(right)) return bind_lengths(call, sign);
    if (is_moment(left) && is_length(right)) return bind_shift(call, 0, sign);
    if (sign > 0 && is_length(left) && is_moment(right)) return bind_shift(call, 1, sign);
    if (sign < 0 && is_moment(left) && is_moment(right)) return bind_difference(call);
  }
  return call.error(
      call.span(),
      fmt::format("{} {} {} is not supported", type_name(left), call.name(), type_name(right)),
      "add or subtract an interval, such as INTERVAL '1 day', or compute with to_unixtime(...)");
}

}  // namespace penstock::sql::temporal
