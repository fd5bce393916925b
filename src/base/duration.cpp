#include "base/duration.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <condition_variable>
#include <mutex>

#include "base/text/text.h"

namespace penstock {
namespace {

struct Unit {
  std::string_view spellings;
  double nanoseconds;
};

constexpr std::array kUnits{
    Unit{"ns nsec nanos", 1},
    Unit{"us usec micros", 1e3},
    Unit{"ms msec millis millisecond milliseconds", 1e6},
    Unit{"s sec secs second seconds", 1e9},
    Unit{"m min mins minute minutes", 60e9},
    Unit{"h hr hrs hour hours", 3'600e9},
    Unit{"d day days", 86'400e9},
    Unit{"w week weeks", 604'800e9},
};
constexpr double kYearInNanoseconds = 366 * 86'400e9;

}  // namespace

std::optional<std::chrono::milliseconds> parse_duration(std::string_view text) {
  text = trim(text);
  if (text.empty()) return std::nullopt;
  double nanoseconds = 0;
  while (!text.empty()) {
    if (text[0] < '0' || text[0] > '9') return std::nullopt;
    double amount = 0;
    const auto number = std::from_chars(text.begin(), text.end(), amount, std::chars_format::fixed);
    if (number.ec != std::errc{}) return std::nullopt;
    text = trim({number.ptr, text.end()});
    const std::string_view name = text.substr(0, text.find_first_of("0123456789 "));
    const auto* unit = std::ranges::find_if(kUnits, [&](const Unit& each) {
      return std::ranges::contains(split(each.spellings, ' '), name);
    });
    if (unit == kUnits.end()) return std::nullopt;
    nanoseconds += amount * unit->nanoseconds;
    text = trim(text.substr(name.size()));
  }
  if (nanoseconds > kYearInNanoseconds) return std::nullopt;
  return std::chrono::ceil<std::chrono::milliseconds>(
      std::chrono::nanoseconds(std::llround(nanoseconds)));
}

bool sleep_for(std::chrono::milliseconds duration, std::stop_token stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, duration, [] { return false; });
  return !stop.stop_requested();
}

}  // namespace penstock
