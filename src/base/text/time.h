#pragma once

// The calendar, and how DataFusion writes dates, times, timestamps, durations and intervals.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <arrow/type_fwd.h>

namespace penstock {

// A length of time, or the time since 1970, in nanoseconds. Holds any Arrow value of any unit.
using Nanos = __int128;

inline constexpr std::int64_t kNanosPerMicro = 1000;
inline constexpr std::int64_t kNanosPerMilli = 1000 * kNanosPerMicro;
inline constexpr std::int64_t kNanosPerSecond = 1000 * kNanosPerMilli;
inline constexpr std::int64_t kNanosPerMinute = 60 * kNanosPerSecond;
inline constexpr std::int64_t kNanosPerHour = 60 * kNanosPerMinute;
inline constexpr std::int64_t kNanosPerDay = 24 * kNanosPerHour;

// For a positive divisor. The remainder is never negative.
constexpr std::int64_t floor_mod(Nanos value, std::int64_t divisor) {
  const auto rest = static_cast<std::int64_t>(value % divisor);
  return rest < 0 ? rest + divisor : rest;
}
constexpr Nanos floor_to(Nanos value, std::int64_t step) { return value - floor_mod(value, step); }
constexpr std::int64_t floor_div(Nanos value, std::int64_t divisor) {
  return static_cast<std::int64_t>(floor_to(value, divisor) / divisor);
}

// A day of the Gregorian calendar, which here extends to every year.
struct CivilDate {
  std::int64_t year = 1970;
  int month = 1;
  int day = 1;

  static CivilDate containing(Nanos moment);
  bool exists() const;
  Nanos midnight() const;
};

// Laid out as Arrow's month_day_nano_interval. Months and days have no fixed length.
struct Interval {
  std::int32_t months = 0;
  std::int32_t days = 0;
  std::int64_t nanos = 0;
};

// The length of one step of a date, time, timestamp or duration; 0 for any other type.
std::int64_t nanos_per_tick(const arrow::DataType& type);
// How far "UTC", "+02", "+0200" or "+02:00" is ahead of UTC. Empty for any other zone.
std::optional<std::int64_t> zone_offset(std::string_view zone);

// Four digits, or else with a sign: "2024", "-0001", "+10000".
void append_year(std::string& out, std::int64_t year);
// The part of a second after its point, in 3, 6 or 9 digits; nothing if it is zero.
void append_fraction(std::string& out, std::int64_t nanos);
// "+02:00", with the given separator.
void append_offset(std::string& out, std::int64_t offset, std::string_view separator = ":");
// "14 mons 3 days 6.500000000 secs".
void append_interval(std::string& out, const Interval& interval);

// Writes the values of one type for which nanos_per_tick is not 0: "2024-01-02", "03:04:05.120",
// "2024-01-02T03:04:05Z", "0 days 1 hours 2 mins 3 secs". A named zone's values are written in UTC.
class TimeText {
 public:
  explicit TimeText(const arrow::DataType& type);
  void append(std::string& out, std::int64_t ticks) const;

 private:
  arrow::Type::type id_;
  std::int64_t tick_;
  std::optional<std::int64_t> offset_;
};

// The text of a value of any of those types or of an Interval; empty for other types.
std::optional<std::string> time_text(const arrow::Array& array, std::int64_t row);

}  // namespace penstock
