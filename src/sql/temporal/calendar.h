#pragma once

#include <cstdint>

#include "base/text/time.h"

namespace penstock::sql::temporal {

// From 0 for Sunday. 1970 began on a Thursday.
inline std::int64_t day_of_week(Nanos moment) {
  return floor_mod(floor_div(moment, kNanosPerDay) + 4, 7);
}

inline std::int64_t days_since_monday(Nanos moment) { return (day_of_week(moment) + 6) % 7; }

// From 1.
inline std::int64_t day_of_year(Nanos moment) {
  const CivilDate new_year{CivilDate::containing(moment).year};
  return floor_div(moment - new_year.midnight(), kNanosPerDay) + 1;
}

// An ISO 8601 week starts on Monday, and belongs to the year that has its Thursday.
inline Nanos thursday_of_week(Nanos moment) {
  return moment + ((3 - days_since_monday(moment)) * kNanosPerDay);
}

inline std::int64_t iso_week(Nanos moment) {
  return (day_of_year(thursday_of_week(moment)) + 6) / 7;
}

// The same time of day, and the same day of the month or else that month's last.
inline Nanos add_months(Nanos moment, std::int64_t months) {
  if (months == 0) return moment;
  CivilDate date = CivilDate::containing(moment);
  const std::int64_t total = (date.year * 12) + date.month - 1 + months;
  date.year = floor_div(total, 12);
  date.month = static_cast<int>(floor_mod(total, 12)) + 1;
  while (!date.exists()) --date.day;
  return date.midnight() + floor_mod(moment, kNanosPerDay);
}

}  // namespace penstock::sql::temporal
