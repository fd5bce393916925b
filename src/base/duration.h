#pragma once

#include <chrono>
#include <optional>
#include <stop_token>
#include <string_view>

namespace penstock {

// Reads "250ms", "1.5s", "1m 30s" or "2 hours", up to a year; rounds up to a millisecond.
std::optional<std::chrono::milliseconds> parse_duration(std::string_view text);

// False if `stop` is requested before the time is up.
bool sleep_for(std::chrono::milliseconds duration, std::stop_token stop);

}  // namespace penstock
