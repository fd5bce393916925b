#include "sql/temporal/ticks.h"

#include <limits>
#include <vector>

#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <fmt/format.h>

#include "base/wide/wide_int.h"

namespace penstock::sql::temporal {
namespace {

bool has_narrow_ticks(const Type& type) {
  return type->id() == arrow::Type::DATE32 || type->id() == arrow::Type::TIME32;
}

template <class From, class To>
Result<Vector> resized(const Vector& values, const Type& type, std::int64_t size) {
  const Reader<From> reader(values);
  Writer<To> writer(type, size);
  for (std::int64_t row = 0; row < size; ++row) {
    if (reader.is_null(row)) {
      writer.append_null();
    } else {
      writer.append(static_cast<To>(reader[row]));
    }
  }
  return writer.finish();
}

}  // namespace

bool is_date(const Type& type) {
  return type->id() == arrow::Type::DATE32 || type->id() == arrow::Type::DATE64;
}
bool is_time(const Type& type) {
  return type->id() == arrow::Type::TIME32 || type->id() == arrow::Type::TIME64;
}
bool is_timestamp(const Type& type) { return type->id() == arrow::Type::TIMESTAMP; }
bool is_duration(const Type& type) { return type->id() == arrow::Type::DURATION; }
bool is_interval(const Type& type) { return type->id() == arrow::Type::INTERVAL_MONTH_DAY_NANO; }
bool is_whole_number(const Type& type) {
  return arrow::is_integer(type->id()) || is_uint256(*type) || is_int256(*type);
}

Type nano_timestamp(const std::string& zone) {
  return arrow::timestamp(arrow::TimeUnit::NANO, zone);
}

std::string zone_of(const Type& type) {
  return is_timestamp(type) ? static_cast<const arrow::TimestampType&>(*type).timezone() : "";
}

bool has_named_zone(const Type& type) {
  const std::string zone = zone_of(type);
  return !zone.empty() && !zone_offset(zone);
}

std::unexpected<Error> refuse_zone(std::string_view zone) {
  return fail(fmt::format("the time zone '{:.100}' is not supported", zone),
              "use UTC or a fixed offset such as +02:00");
}

Scale::Scale(Type type)
    : type_(std::move(type)),
      tick_(nanos_per_tick(*type_)),
      offset_(zone_offset(zone_of(type_)).value_or(0)) {}

Result<std::int64_t> Scale::ticks(Nanos value) const {
  const Nanos count = tick_ == 1 ? value : floor_to(value, tick_) / tick_;
  const Nanos most = has_narrow_ticks(type_) ? std::numeric_limits<std::int32_t>::max()
                                             : std::numeric_limits<std::int64_t>::max();
  const bool fits =
      is_time(type_) ? value >= 0 && value < kNanosPerDay : count >= -most - 1 && count <= most;
  if (fits) return static_cast<std::int64_t>(count);
  return fail(fmt::format("the result is out of range for {}", type_name(type_)),
              is_timestamp(type_) && tick_ == 1
                  ? "it holds the years 1678 to 2261; check the unit of a number, or use "
                    "to_timestamp_seconds or TIMESTAMP(6) for other years"
                  : "check the value's unit, or guard it with CASE");
}

Kernel with_wide_ticks(Kernel kernel) {
  return [kernel = std::move(kernel)](const Invocation& call) -> Result<Vector> {
    const Type& wide = arrow::int64();
    std::vector<Vector> arguments(call.arguments.begin(), call.arguments.end());
    for (Vector& argument : arguments) {
      if (!has_narrow_ticks(argument.type())) continue;
      argument = TRY(resized<std::int32_t, std::int64_t>(argument, wide, call.size()));
    }
    const bool narrow = has_narrow_ticks(call.type);
    Result<Vector> result =
        kernel({arguments, narrow ? wide : call.type, call.batch, call.selection, call.context});
    if (!result || !narrow) return result;
    return resized<std::int64_t, std::int32_t>(*result, call.type, call.size());
  };
}

std::nullopt_t report(Call& call, std::size_t argument, const Error& error) {
  return call.error(call.span(argument), error.message, error.hint);
}

std::nullopt_t wrong_type(Call& call, std::size_t argument, std::string_view wanted) {
  return call.error(
      call.span(argument),
      fmt::format("{} needs {} here, not {}", call.name(), wanted, type_name(call.type(argument))),
      is_whole_number(call.type(argument)) ? "to_timestamp(seconds) makes a timestamp from a number"
                                           : "convert it with CAST");
}

bool expect_fixed_zone(Call& call, std::size_t argument) {
  if (!has_named_zone(call.type(argument))) return true;
  report(call, argument, refuse_zone(zone_of(call.type(argument))).error());
  return false;
}

bool expect_timestamp(Call& call, std::size_t argument) {
  const Type type = call.type(argument);
  if (is_timestamp(type)) return expect_fixed_zone(call, argument);
  if (is_date(type) || is_text(type) || is_untyped_null(type)) {
    return call.cast(argument, nano_timestamp());
  }
  wrong_type(call, argument, "a timestamp");
  return false;
}

std::optional<std::string> constant_zone(Call& call, std::size_t argument) {
  std::optional<std::string> zone = call.constant_text(argument);
  if (zone && !zone_offset(*zone)) return report(call, argument, refuse_zone(*zone).error());
  return zone;
}

}  // namespace penstock::sql::temporal
