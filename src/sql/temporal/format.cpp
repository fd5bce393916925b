#include "sql/temporal/format.h"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <utility>

#include <fmt/format.h>

#include "base/text/text.h"
#include "sql/temporal/calendar.h"
#include "sql/temporal/scanner.h"

namespace penstock::sql::temporal {
namespace {

constexpr std::size_t kMaxPatternBytes = 1000;

constexpr std::string_view kDateLetters = "YCymbBhdeaAwuUWGgVjs";
constexpr std::string_view kTimeLetters = "HkIlPpMSfs";
constexpr std::string_view kZoneLetters = "zZ";
constexpr std::string_view kNumberLetters = "YCymdewuUWGgVjHkIlMSs";

// What a specifier abbreviates; empty if it stands for itself.
std::string_view expansion(char letter) {
  switch (letter) {
    case 'D':
    case 'x':
      return "%m/%d/%y";
    case 'F':
      return "%Y-%m-%d";
    case 'v':
      return "%e-%b-%Y";
    case 'R':
      return "%H:%M";
    case 'T':
    case 'X':
      return "%H:%M:%S";
    case 'r':
      return "%I:%M:%S %p";
    case 'c':
      return "%a %b %e %H:%M:%S %Y";
    case '+':
      return "%Y-%m-%dT%H:%M:%S%.f";
    case 't':
      return "\t";
    case 'n':
      return "\n";
    default:
      return {};
  }
}

bool is_known(const Format::Item& item) {
  const auto has_one_of = [&](std::string_view modifiers) {
    return item.text.empty() || std::ranges::contains(split(modifiers, ' '), item.text);
  };
  if (item.letter == 'f') return has_one_of(". .3 .6 .9 3 6 9");
  if (item.letter == 'z') return has_one_of(": :: ::: #");
  if (kNumberLetters.contains(item.letter)) return has_one_of("- _ 0");
  return item.text.empty() && std::string_view("bBhaAPpZ").contains(item.letter);
}

std::unexpected<Error> unsupported(const Format::Item& item, std::string_view where) {
  return fail(fmt::format("%{}{} is not supported {}", item.text, item.letter, where),
              "remove it from the format");
}

class FieldWriter {
 public:
  FieldWriter(std::string& out, Nanos local, std::int64_t offset)
      : out_(out),
        local_(local),
        date_(CivilDate::containing(local)),
        time_(floor_mod(local, kNanosPerDay)),
        offset_(offset) {}

  void write(const Format::Item& item) {
    if (item.letter == 0) {
      out_ += item.text;
    } else if (item.letter == 'f') {
      write_fraction(item.text);
    } else if (kZoneLetters.contains(item.letter)) {
      write_offset(item);
    } else if (kNumberLetters.contains(item.letter)) {
      write_number(item);
    } else {
      out_ += name(item.letter);
    }
  }

 private:
  std::string_view name(char letter) const {
    const bool morning = time_ < 12 * kNanosPerHour;
    if (letter == 'p') return morning ? "AM" : "PM";
    if (letter == 'P') return morning ? "am" : "pm";
    const std::string_view full = letter == 'a' || letter == 'A' ? kDayNames[day_of_week(local_)]
                                                                 : kMonthNames[date_.month - 1];
    return letter == 'A' || letter == 'B' ? full : full.substr(0, 3);
  }

  // With its usual width.
  std::pair<std::int64_t, int> number(char letter) const {
    switch (letter) {
      case 'Y':
        return {date_.year, 4};
      case 'C':
        return {floor_div(date_.year, 100), 2};
      case 'y':
        return {floor_mod(date_.year, 100), 2};
      case 'G':
        return {CivilDate::containing(thursday_of_week(local_)).year, 4};
      case 'g':
        return {floor_mod(number('G').first, 100), 2};
      case 'm':
        return {date_.month, 2};
      case 'd':
      case 'e':
        return {date_.day, 2};
      case 'j':
        return {day_of_year(local_), 3};
      case 'w':
        return {day_of_week(local_), 1};
      case 'u':
        return {days_since_monday(local_) + 1, 1};
      case 'U':
        return {(day_of_year(local_) + 6 - day_of_week(local_)) / 7, 2};
      case 'W':
        return {(day_of_year(local_) + 6 - days_since_monday(local_)) / 7, 2};
      case 'V':
        return {iso_week(local_), 2};
      case 'H':
      case 'k':
        return {time_ / kNanosPerHour, 2};
      case 'I':
      case 'l':
        return {(((time_ / kNanosPerHour) + 11) % 12) + 1, 2};
      case 'M':
        return {time_ / kNanosPerMinute % 60, 2};
      case 'S':
        return {time_ / kNanosPerSecond % 60, 2};
      default:
        return {floor_div(local_ - offset_, kNanosPerSecond), 1};
    }
  }

  void write_number(const Format::Item& item) {
    auto [value, width] = number(item.letter);
    const bool signed_year = width == 4 && (value < 0 || value > 9999);
    if (signed_year && value > 0) out_ += '+';
    if (signed_year && value < 0) ++width;
    if (item.text == "-") width = 1;
    const auto to = std::back_inserter(out_);
    if (item.text.empty() ? std::string_view("ekl").contains(item.letter) : item.text == "_") {
      fmt::format_to(to, "{:{}}", value, width);
    } else {
      fmt::format_to(to, "{:0{}}", value, width);
    }
  }

  void write_fraction(std::string_view modifier) {
    const std::int64_t nanos = time_ % kNanosPerSecond;
    if (modifier == ".") return append_fraction(out_, nanos);
    if (modifier.starts_with('.')) out_ += '.';
    out_ += fmt::format("{:09}", nanos).substr(0, modifier.empty() ? 9 : modifier.back() - '0');
  }

  void write_offset(const Format::Item& item) {
    append_offset(out_, offset_, item.letter == 'z' && item.text.empty() ? "" : ":");
    if (item.text == "::") out_ += ":00";
    if (item.text == ":::") out_.resize(out_.size() - 3);
  }

  std::string& out_;
  Nanos local_;
  CivilDate date_;
  std::int64_t time_;
  std::int64_t offset_;
};

}  // namespace

Result<> Format::append(std::string_view pattern) {
  if (pattern.size() > kMaxPatternBytes) {
    return fail(fmt::format("the format is longer than the limit of {} bytes", kMaxPatternBytes),
                "join longer text to the result with ||");
  }
  Scanner in{pattern};
  while (!in.rest.empty()) {
    if (!in.accept("%")) {
      items_.push_back({.text = std::string(in.take_while([](char c) { return c != '%'; }))});
      continue;
    }
    Item item{.text = std::string(
                  in.take_while([](char c) { return std::string_view("-_0.369:#").contains(c); }))};
    const std::string_view from_letter = in.rest;
    if (!in.rest.empty()) item.letter = in.take_while([](char) { return true; }, 1)[0];
    if (item.text.empty() && item.letter == '%') {
      items_.push_back({.text = "%"});
    } else if (item.text.empty() && !expansion(item.letter).empty()) {
      TRY(append(expansion(item.letter)));
      // The offset of RFC 3339 is written with a colon, and may be read as Z.
      if (item.letter == '+') items_.push_back({'z', "+"});
    } else if (is_known(item)) {
      items_.push_back(std::move(item));
    } else {
      return fail(fmt::format("the format specifier %{}{:.1} is unknown", item.text, from_letter),
                  "a format looks like '%Y-%m-%d %H:%M:%S'; write %% for a percent sign");
    }
  }
  return {};
}

const Format::Item* Format::find(std::string_view letters) const {
  const auto item = std::ranges::find_if(
      items_, [&](const Item& candidate) { return letters.contains(candidate.letter); });
  return item == items_.end() ? nullptr : &*item;
}

Result<Format> Format::for_writing(std::string_view pattern, Parts parts) {
  Format format;
  TRY(format.append(pattern));
  for (const Item& item : format.items_) {
    if (item.letter == 0) continue;
    if (item.text == "#") return unsupported(item, "for writing");
    if (!parts.date && kDateLetters.contains(item.letter)) return unsupported(item, "for a TIME");
    if (!parts.time && kTimeLetters.contains(item.letter)) return unsupported(item, "for a DATE");
    if (!parts.zone && kZoneLetters.contains(item.letter)) {
      return fail("the format writes a time zone, but the value has none",
                  "give it one with AT TIME ZONE 'UTC'");
    }
  }
  return format;
}

Result<Format> Format::for_reading(std::string_view pattern) {
  Format format;
  TRY(format.append(pattern));
  if (const Item* item = format.find("CUWGgV")) return unsupported(*item, "for reading");
  const auto has = [&](std::string_view letters) { return format.find(letters) != nullptr; };
  if (has("s")) {
    if (const Item* item = format.find("YymbBhdeaAwujHkIlPpMS")) {
      return unsupported(*item, "together with %s");
    }
    return format;
  }
  // DataFusion would drop such a time, and give midnight.
  const bool has_clock = (has("Hk") || (has("Il") && has("Pp"))) && has("M");
  if ((has(kTimeLetters) && !has_clock) || (has("f") && !has("S"))) {
    return fail(fmt::format("the format '{:.100}' gives only part of a time", pattern),
                "a time needs %H and %M, or %I, %M and %p; a fraction also needs %S");
  }
  return format;
}

void Format::write(std::string& out, Nanos local, std::int64_t offset) const {
  FieldWriter writer(out, local, offset);
  for (const Item& item : items_) writer.write(item);
}

}  // namespace penstock::sql::temporal
