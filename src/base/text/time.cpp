#include "base/text/time.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <iterator>

#include <arrow/array/array_base.h>
#include <arrow/type.h>
#include <fmt/format.h>

namespace penstock {
namespace {

// std::chrono's years have 16 bits, but the calendar repeats after this many.
constexpr std::int64_t kCycleYears = 400;
constexpr std::int64_t kCycleDays = 146097;

std::chrono::year_month_day within_cycle(const CivilDate& date) {
  return std::chrono::year(static_cast<int>(date.year % kCycleYears)) / date.month / date.day;
}

std::int64_t nanos_per(arrow::TimeUnit::type unit) {
  switch (unit) {
    case arrow::TimeUnit::SECOND:
      return kNanosPerSecond;
    case arrow::TimeUnit::MILLI:
      return kNanosPerMilli;
    case arrow::TimeUnit::MICRO:
      return kNanosPerMicro;
    default:
      return 1;
  }
}

void append_date(std::string& out, Nanos moment) {
  const CivilDate date = CivilDate::containing(moment);
  append_year(out, date.year);
  fmt::format_to(std::back_inserter(out), "-{:02}-{:02}", date.month, date.day);
}

void append_clock(std::string& out, Nanos moment) {
  const std::int64_t time = floor_mod(moment, kNanosPerDay);
  fmt::format_to(std::back_inserter(out), "{:02}:{:02}:{:02}", time / kNanosPerHour,
                 time / kNanosPerMinute % 60, time / kNanosPerSecond % 60);
  append_fraction(out, time % kNanosPerSecond);
}

// With as many places as one tick needs.
void append_seconds(std::string& out, std::int64_t nanos, std::int64_t tick) {
  if (nanos < 0) out += '-';
  nanos = std::abs(nanos);
  out += fmt::to_string(nanos / kNanosPerSecond);
  if (tick < kNanosPerSecond) {
    fmt::format_to(std::back_inserter(out), ".{:09}", nanos % kNanosPerSecond);
    for (; tick > 1; tick /= 10) out.pop_back();
  }
  out += " secs";
}

void append_duration(std::string& out, Nanos length, std::int64_t tick) {
  const auto rest = static_cast<std::int64_t>(length % kNanosPerDay);
  fmt::format_to(std::back_inserter(out), "{} days {} hours {} mins ",
                 static_cast<std::int64_t>(length / kNanosPerDay), rest / kNanosPerHour,
                 rest / kNanosPerMinute % 60);
  append_seconds(out, rest % kNanosPerMinute, tick);
}

}  // namespace

CivilDate CivilDate::containing(Nanos moment) {
  const std::int64_t days = floor_div(moment, kNanosPerDay);
  const std::chrono::year_month_day date{
      std::chrono::sys_days{std::chrono::days{days % kCycleDays}}};
  return {static_cast<int>(date.year()) + (days / kCycleDays * kCycleYears),
          static_cast<int>(static_cast<unsigned>(date.month())),
          static_cast<int>(static_cast<unsigned>(date.day()))};
}

bool CivilDate::exists() const {
  return month >= 1 && month <= 12 && day >= 1 && day <= 31 && within_cycle(*this).ok();
}

Nanos CivilDate::midnight() const {
  const Nanos days = std::chrono::sys_days(within_cycle(*this)).time_since_epoch().count();
  return (days + (Nanos{year / kCycleYears} * kCycleDays)) * kNanosPerDay;
}

std::int64_t nanos_per_tick(const arrow::DataType& type) {
  switch (type.id()) {
    case arrow::Type::DATE32:
      return kNanosPerDay;
    case arrow::Type::DATE64:
      return kNanosPerMilli;
    case arrow::Type::TIME32:
    case arrow::Type::TIME64:
      return nanos_per(static_cast<const arrow::TimeType&>(type).unit());
    case arrow::Type::TIMESTAMP:
      return nanos_per(static_cast<const arrow::TimestampType&>(type).unit());
    case arrow::Type::DURATION:
      return nanos_per(static_cast<const arrow::DurationType&>(type).unit());
    default:
      return 0;
  }
}

std::optional<std::int64_t> zone_offset(std::string_view zone) {
  if (zone == "UTC") return 0;
  if (!zone.starts_with('+') && !zone.starts_with('-')) return std::nullopt;
  std::string digits(zone.substr(1));
  if (digits.size() == 5 && digits[2] == ':') digits.erase(2, 1);
  if (digits.size() == 2) digits += "00";
  if (digits.size() != 4 ||
      !std::ranges::all_of(digits, [](char c) { return c >= '0' && c <= '9'; })) {
    return std::nullopt;
  }
  const int number = std::stoi(digits);
  const std::int64_t offset = (number / 100 * kNanosPerHour) + (number % 100 * kNanosPerMinute);
  if (offset >= kNanosPerDay) return std::nullopt;
  return zone.starts_with('-') ? -offset : offset;
}

void append_year(std::string& out, std::int64_t year) {
  if (year < 0 || year > 9999) out += year < 0 ? '-' : '+';
  fmt::format_to(std::back_inserter(out), "{:04}", std::abs(year));
}

void append_fraction(std::string& out, std::int64_t nanos) {
  if (nanos == 0) return;
  fmt::format_to(std::back_inserter(out), ".{:09}", nanos);
  while (out.ends_with("000")) out.resize(out.size() - 3);
}

void append_offset(std::string& out, std::int64_t offset, std::string_view separator) {
  const std::int64_t minutes = std::abs(offset) / kNanosPerMinute;
  fmt::format_to(std::back_inserter(out), "{}{:02}{}{:02}", offset < 0 ? '-' : '+', minutes / 60,
                 separator, minutes % 60);
}

void append_interval(std::string& out, const Interval& interval) {
  const std::size_t start = out.size();
  const auto part = [&](std::int64_t count, std::string_view unit) {
    if (count != 0) fmt::format_to(std::back_inserter(out), "{} {} ", count, unit);
  };
  part(interval.months, "mons");
  part(interval.days, "days");
  part(interval.nanos / kNanosPerHour, "hours");
  part(interval.nanos / kNanosPerMinute % 60, "mins");
  if (const std::int64_t rest = interval.nanos % kNanosPerMinute; rest != 0) {
    append_seconds(out, rest, 1);
  } else if (out.size() == start) {
    out += "0 secs";
  } else {
    out.pop_back();
  }
}

TimeText::TimeText(const arrow::DataType& type) : id_(type.id()), tick_(nanos_per_tick(type)) {
  if (id_ != arrow::Type::TIMESTAMP) return;
  const std::string& zone = static_cast<const arrow::TimestampType&>(type).timezone();
  if (!zone.empty()) offset_ = zone_offset(zone).value_or(0);
}

void TimeText::append(std::string& out, std::int64_t ticks) const {
  const Nanos value = (Nanos{ticks} * tick_) + offset_.value_or(0);
  if (id_ == arrow::Type::DURATION) return append_duration(out, value, tick_);
  if (id_ == arrow::Type::TIME32 || id_ == arrow::Type::TIME64) return append_clock(out, value);
  append_date(out, value);
  if (id_ == arrow::Type::DATE32) return;
  out += 'T';
  append_clock(out, value);
  if (offset_ == 0) {
    out += 'Z';
  } else if (offset_) {
    append_offset(out, *offset_);
  }
}

std::optional<std::string> time_text(const arrow::Array& array, std::int64_t row) {
  const arrow::DataType& type = *array.type();
  const arrow::ArrayData& data = *array.data();
  std::string text;
  if (type.id() == arrow::Type::INTERVAL_MONTH_DAY_NANO) {
    append_interval(text, data.GetValues<Interval>(1)[row]);
  } else if (nanos_per_tick(type) != 0) {
    TimeText(type).append(text, type.byte_width() == 4 ? data.GetValues<std::int32_t>(1)[row]
                                                       : data.GetValues<std::int64_t>(1)[row]);
  } else {
    return std::nullopt;
  }
  return text;
}

}  // namespace penstock
