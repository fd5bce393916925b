#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "sql/temporal/calendar.h"
#include "sql/temporal/format.h"
#include "sql/temporal/scanner.h"

namespace penstock::sql::temporal {
namespace {

using Field = std::optional<std::int64_t>;

// A field may be given twice, if both agree.
bool set(Field& field, Field value) {
  if (!value || (field && field != value)) return false;
  field = value;
  return true;
}

bool agrees(Field field, std::int64_t value) { return field.value_or(value) == value; }

class FieldReader {
 public:
  explicit FieldReader(std::string_view text) : in_{text} {}

  bool read(const Format::Item& item) {
    switch (item.letter) {
      case 0:
        return literal(item.text);
      case 'Y':
        return set(year_, year());
      case 'y':
        return set(short_year_, number(2, 0, 99));
      case 'm':
        return set(month_, number(2, 1, 12));
      case 'b':
      case 'h':
      case 'B':
        return set(month_, name(kMonthNames, 1, item.letter == 'B'));
      case 'd':
      case 'e':
        return set(day_, number(2, 1, 31));
      case 'j':
        return set(ordinal_, number(3, 1, 366));
      case 'a':
      case 'A':
        return set(weekday_, name(kDayNames, 0, item.letter == 'A'));
      case 'w':
        return set(weekday_, number(1, 0, 6));
      case 'u':
        return set(weekday_, number(1, 1, 7).transform([](std::int64_t day) { return day % 7; }));
      case 'H':
      case 'k': {
        const Field hour = number(2, 0, 23);
        return hour && set(half_, *hour / 12) && set(hour_, *hour % 12);
      }
      case 'I':
      case 'l':
        return set(hour_, number(2, 1, 12).transform([](std::int64_t hour) { return hour % 12; }));
      case 'P':
      case 'p':
        return in_.accept_any_case("AM") ? set(half_, 0)
                                         : in_.accept_any_case("PM") && set(half_, 1);
      case 'M':
        return set(minute_, number(2, 0, 59));
      case 'S':
        return set(second_, number(2, 0, 60));
      case 'f':
        return set(fraction_, fraction(item.text));
      case 's':
        return set(epoch_, number(Scanner::kMostDigits, 0, INT64_MAX));
      case 'z':
        return set(offset_, offset(item.text));
      default:
        // chrono skips a zone's name.
        in_.take_while([](char c) { return !Scanner::is_space(c); });
        return true;
    }
  }

  std::optional<Nanos> finish() const {
    if (!in_.rest.empty()) return std::nullopt;
    if (epoch_) return (Nanos{*epoch_} * kNanosPerSecond) + fraction_.value_or(0);
    const std::optional<Nanos> day = midnight();
    if (!day || !minute_) return day;
    return *day + (((*half_ * 12) + *hour_) * kNanosPerHour) + (*minute_ * kNanosPerMinute) +
           (second_.value_or(0) * kNanosPerSecond) + fraction_.value_or(0) - offset_.value_or(0);
  }

 private:
  // White space matches any amount of it, even none.
  bool literal(std::string_view text) {
    for (const char& c : text) {
      if (Scanner::is_space(c)) {
        in_.skip_spaces();
      } else if (!in_.accept({&c, 1})) {
        return false;
      }
    }
    return true;
  }

  Field number(std::size_t most_digits, std::int64_t least, std::int64_t most) {
    in_.skip_spaces();
    const Field value = in_.number(1, most_digits);
    return value && *value >= least && *value <= most ? value : std::nullopt;
  }

  Field year() {
    in_.skip_spaces();
    const bool negative = in_.accept("-");
    const Field digits = in_.number(1, negative || in_.accept("+") ? 6 : 4);
    return digits && negative ? -*digits : digits;
  }

  Field name(std::span<const std::string_view> names, std::int64_t first, bool may_be_full) {
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (!in_.accept_any_case(names[i].substr(0, 3))) continue;
      if (may_be_full) in_.accept_any_case(names[i].substr(3));
      return first + static_cast<std::int64_t>(i);
    }
    return std::nullopt;
  }

  Field fraction(std::string_view modifier) {
    // Plain %f is a count of nanoseconds, so "5" is not half a second.
    if (modifier.empty()) return number(9, 0, kNanosPerSecond);
    if (modifier.starts_with('.')) return in_.accept(".") ? in_.fraction(9) : 0;
    const auto places = static_cast<std::size_t>(modifier[0] - '0');
    Scanner digits{in_.take_while(Scanner::is_digit, places)};
    return digits.rest.size() == places ? digits.fraction(9) : std::nullopt;
  }

  Field offset(std::string_view modifier) {
    in_.skip_spaces();
    if ((modifier == "#" || modifier == "+") && in_.accept_any_case("Z")) return 0;
    if (modifier == "+" && in_.accept_any_case("UTC")) return 0;
    const bool negative = in_.accept("-");
    if (!negative && !in_.accept("+")) return std::nullopt;
    const Field hours = in_.number(2, 2);
    in_.take_while([](char c) { return c == ':' || Scanner::is_space(c); });
    const Field minutes = modifier == "#" && in_.rest.empty() ? 0 : in_.number(2, 2);
    if (!hours || *hours > 23 || !minutes || *minutes > 59) return std::nullopt;
    return ((*hours * kNanosPerHour) + (*minutes * kNanosPerMinute)) * (negative ? -1 : 1);
  }

  std::optional<Nanos> midnight() const {
    if ((!year_ && !short_year_) || (!ordinal_ && (!month_ || !day_))) return std::nullopt;
    CivilDate date{year_ ? *year_ : *short_year_ + (*short_year_ < 70 ? 2000 : 1900)};
    const std::int64_t year = date.year;
    if (ordinal_) {
      date = CivilDate::containing(date.midnight() + (Nanos{*ordinal_ - 1} * kNanosPerDay));
    } else {
      date = {year, static_cast<int>(*month_), static_cast<int>(*day_)};
    }
    if (date.exists() && date.year == year && agrees(short_year_, year % 100) &&
        agrees(month_, date.month) && agrees(day_, date.day) &&
        agrees(weekday_, day_of_week(date.midnight()))) {
      return date.midnight();
    }
    return std::nullopt;
  }

  Scanner in_;
  Field year_, short_year_, month_, day_, ordinal_, weekday_;
  Field half_, hour_, minute_, second_, fraction_;  // The hour is within its half of the day.
  Field epoch_, offset_;
};

}  // namespace

std::optional<Nanos> Format::read(std::string_view text) const {
  FieldReader reader(text);
  for (const Item& item : items_) {
    if (!reader.read(item)) return std::nullopt;
  }
  return reader.finish();
}

}  // namespace penstock::sql::temporal
