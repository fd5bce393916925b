#include "sql/temporal/parse_text.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "base/text/text.h"
#include "sql/temporal/scanner.h"
#include "sql/temporal/ticks.h"

namespace penstock::sql::temporal {
namespace {

constexpr std::size_t kDateLength = std::string_view("2024-01-31").size();

std::optional<Nanos> read_date(Scanner& in, std::string_view separator, std::size_t least_digits) {
  const auto year = in.number(4, 4);
  if (!year || !in.accept(separator)) return std::nullopt;
  const auto month = in.number(least_digits, 2);
  if (!month || !in.accept(separator)) return std::nullopt;
  const auto day = in.number(least_digits, 2);
  if (!day) return std::nullopt;
  const CivilDate date{*year, static_cast<int>(*month), static_cast<int>(*day)};
  if (!date.exists()) return std::nullopt;
  return date.midnight();
}

// A leap second reads as the start of the next minute.
std::optional<std::int64_t> read_seconds(Scanner& in) {
  const auto second = in.number(2, 2);
  if (!second || *second > 60) return std::nullopt;
  const auto fraction = in.accept(".") ? in.fraction(9) : 0;
  if (!fraction) return std::nullopt;
  return (*second * kNanosPerSecond) + *fraction;
}

// "03:04:05.678" or "030405".
std::optional<std::int64_t> read_clock(Scanner& in) {
  const auto hour = in.number(2, 2);
  const bool colons = in.accept(":");
  const auto minute = in.number(2, 2);
  if (!hour || *hour > 23 || !minute || *minute > 59) return std::nullopt;
  if (colons ? !in.accept(":") : in.rest.contains('.')) return std::nullopt;
  const auto seconds = read_seconds(in);
  if (!seconds) return std::nullopt;
  return (*hour * kNanosPerHour) + (*minute * kNanosPerMinute) + *seconds;
}

struct Spelling {
  TimeUnit unit;
  std::string_view others;
};

constexpr auto kUnits = std::to_array<Spelling>({
    {{"century", 1200}, "centuries c cent"},
    {{"decade", 120}, "decades dec decs"},
    {{"year", 12}, "years y yr yrs"},
    {{"month", 1}, "months mon mons"},
    {{"week", 0, 7 * kNanosPerDay}, "weeks w"},
    {{"day", 0, kNanosPerDay}, "days d"},
    {{"hour", 0, kNanosPerHour}, "hours h hr hrs"},
    {{"minute", 0, kNanosPerMinute}, "minutes m min mins"},
    {{"second", 0, kNanosPerSecond}, "seconds s sec secs"},
    {{"millisecond", 0, kNanosPerMilli}, "milliseconds ms msec msecs msecond mseconds"},
    {{"microsecond", 0, kNanosPerMicro}, "microseconds us usec usecs usecond useconds"},
    {{"nanosecond", 0, 1}, "nanoseconds"},
});

constexpr std::size_t kAmountPlaces = 15;
constexpr std::int64_t kAmountOne = 1'000'000'000'000'000;

// In steps of 1 / kAmountOne.
std::optional<Nanos> read_amount(Scanner& in) {
  const bool negative = in.accept("-");
  const std::string_view digits = in.take_while(Scanner::is_digit);
  const auto whole = digits.empty() && in.rest.starts_with('.') ? 0 : parse_int64(digits);
  const auto fraction = in.accept(".") ? in.fraction(kAmountPlaces) : 0;
  if (!whole || !fraction) return std::nullopt;
  const Nanos amount = (Nanos{*whole} * kAmountOne) + *fraction;
  return negative ? -amount : amount;
}

struct IntervalSum {
  Nanos months = 0;
  Nanos days = 0;
  Nanos nanos = 0;

  // A fraction of a year becomes whole months, of a month whole days, and of the rest nanoseconds.
  void add(Nanos amount, const TimeUnit& unit) {
    const Nanos whole = amount / kAmountOne;
    const Nanos fraction = amount % kAmountOne;
    months += (whole * unit.months) + (fraction * unit.months / kAmountOne);
    if (unit.months == 1) days += fraction * 30 / kAmountOne;
    days += whole * (unit.nanos / kNanosPerDay);
    nanos += (whole * (unit.nanos % kNanosPerDay)) + (fraction * unit.nanos / kAmountOne);
  }
};

}  // namespace

Result<std::optional<Nanos>> timestamp_from_text(std::string_view text, std::int64_t offset) {
  Scanner in{text};
  const auto date = read_date(in, "-", 2);
  if (!date) return std::nullopt;
  if (in.rest.empty()) return *date - offset;
  const auto time = in.accept_any_case("T") || in.accept(" ") ? read_clock(in) : std::nullopt;
  if (!time) return std::nullopt;
  const Nanos moment = *date + *time;
  if (in.rest.empty()) return moment - offset;
  if (equals_ignoring_case(in.rest, "Z")) return moment;
  in.skip_spaces();
  if (const auto written = zone_offset(in.rest)) return moment - *written;
  if (in.rest.size() > 1 && in.rest[0] >= 'A' && in.rest[0] <= 'Z') return refuse_zone(in.rest);
  return std::nullopt;
}

Result<std::optional<Nanos>> date_from_text(std::string_view text) {
  if (text.size() > kDateLength) {
    const std::optional<Nanos> moment = TRY(timestamp_from_text(text, 0));
    if (!moment) return std::nullopt;
    return floor_to(*moment, kNanosPerDay);
  }
  Scanner in{text};
  const auto date = text.contains('-') ? read_date(in, "-", 1) : read_date(in, "", 2);
  return in.rest.empty() ? date : std::nullopt;
}

std::optional<Nanos> time_from_text(std::string_view text) {
  Scanner in{text};
  auto hour = in.number(1, 2);
  if (!hour || !in.accept(":")) return std::nullopt;
  const auto minute = in.number(2, 2);
  const auto seconds = in.accept(":") ? read_seconds(in) : 0;
  const bool afternoon = in.accept_any_case(" PM");
  if (afternoon || in.accept_any_case(" AM")) {
    if (*hour < 1 || *hour > 12) return std::nullopt;
    hour = (*hour % 12) + (afternoon ? 12 : 0);
  }
  if (!minute || *minute > 59 || !seconds || !in.rest.empty()) return std::nullopt;
  return (*hour * kNanosPerHour) + (*minute * kNanosPerMinute) + *seconds;
}

Result<std::optional<Interval>> interval_from_text(std::string_view text) {
  Scanner in{trim(text)};
  IntervalSum sum;
  std::vector<const TimeUnit*> seen;
  do {
    const auto amount = read_amount(in);
    if (!amount) return std::nullopt;
    // DataFusion takes it for seconds in a literal, but for months in a cast.
    if (in.rest.empty()) {
      return fail(fmt::format("the interval '{:.100}' ends in a number with no unit", text),
                  "add one, as in '30 seconds'");
    }
    in.skip_spaces();
    const TimeUnit* unit = find_unit(in.take_while([](char c) { return !Scanner::is_space(c); }));
    if (unit == nullptr || std::ranges::contains(seen, unit)) return std::nullopt;
    seen.push_back(unit);
    sum.add(*amount, *unit);
    in.skip_spaces();
  } while (!in.rest.empty());
  return make_interval(sum.months, sum.days, sum.nanos);
}

const TimeUnit* find_unit(std::string_view word) {
  const std::string lower = ascii_lower(word);
  for (const auto& [unit, others] : kUnits) {
    if (lower == unit.name || std::ranges::contains(split(others, ' '), lower)) return &unit;
  }
  return nullptr;
}

std::optional<Interval> make_interval(Nanos months, Nanos days, Nanos nanos) {
  const Interval result{static_cast<std::int32_t>(months), static_cast<std::int32_t>(days),
                        static_cast<std::int64_t>(nanos)};
  if (result.months != months || result.days != days || result.nanos != nanos) return std::nullopt;
  return result;
}

}  // namespace penstock::sql::temporal
