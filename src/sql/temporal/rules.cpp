#include "sql/temporal/rules.h"

#include <algorithm>
#include <cstdint>

#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <fmt/format.h>

#include "sql/temporal/ticks.h"

namespace penstock::sql::temporal {
namespace {

arrow::TimeUnit::type unit_of_timestamp(const Type& type) {
  return static_cast<const arrow::TimestampType&>(*type).unit();
}

// Empty for nanoseconds, which need no mention.
std::string precision_of(const Type& type) {
  int places = 9;
  for (std::int64_t tick = nanos_per_tick(*type); tick > 1; tick /= 10) --places;
  return places == 9 ? "" : fmt::format("({})", places);
}

// For two types in this order; null if they only combine in the other, or not at all.
Type ordered_common_type(const Type& left, const Type& right) {
  if (is_timestamp(left) && is_timestamp(right)) {
    // DataFusion takes the coarser unit.
    return arrow::timestamp(std::min(unit_of_timestamp(left), unit_of_timestamp(right)),
                            zone_of(zone_of(left).empty() ? right : left));
  }
  if (is_timestamp(left) && is_text(right)) return nano_timestamp(zone_of(left));
  if (is_timestamp(left) && is_date(right)) return nano_timestamp();
  if (is_date(left) && is_date(right)) return arrow::date64();
  if ((is_date(left) || is_time(left)) && is_text(right)) return left;
  if ((is_time(left) && is_time(right)) || (is_duration(left) && is_duration(right))) {
    return nanos_per_tick(*left) < nanos_per_tick(*right) ? left : right;
  }
  // As intervals, 48 hours would be less than 1 day.
  if (is_duration(left) && is_interval(right)) return arrow::duration(arrow::TimeUnit::NANO);
  return nullptr;
}

}  // namespace

bool is_temporal(const Type& type) {
  return arrow::is_temporal(type->id()) || arrow::is_interval(type->id()) || is_duration(type);
}

Type cast_target(const ast::TypeName& written) {
  const bool zoned = written.name == "TIMESTAMPTZ" || written.name == "TIMESTAMP WITH TIME ZONE";
  if (zoned || written.name == "TIMESTAMP") {
    const std::int64_t places = written.parameters.empty() ? 9 : written.parameters[0];
    if (written.parameters.size() > 1 || places < 0 || places > 9 || places % 3 != 0) {
      return nullptr;
    }
    return arrow::timestamp(static_cast<arrow::TimeUnit::type>(places / 3), zoned ? kUtc : "");
  }
  if (!written.parameters.empty()) return nullptr;
  if (written.name == "DATE") return arrow::date32();
  if (written.name == "TIME") return arrow::time64(arrow::TimeUnit::NANO);
  if (written.name == "INTERVAL") return arrow::month_day_nano_interval();
  return nullptr;
}

std::string own_type_name(const Type& type) {
  if (is_date(type)) return "DATE";
  if (is_interval(type)) return "INTERVAL";
  if (is_time(type)) return "TIME" + precision_of(type);
  if (is_duration(type)) return "DURATION" + precision_of(type);
  if (!is_timestamp(type)) return type->ToString();
  std::string name = "TIMESTAMP" + precision_of(type);
  const std::string zone = zone_of(type);
  if (!zone.empty()) name += " WITH TIME ZONE";
  if (!zone.empty() && zone != kUtc) name += fmt::format(" '{}'", zone);
  return name;
}

Type own_common_type(const Type& left, const Type& right) {
  Type common = ordered_common_type(left, right);
  return common ? common : ordered_common_type(right, left);
}

}  // namespace penstock::sql::temporal
