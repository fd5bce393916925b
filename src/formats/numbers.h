#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "sql/exec/vector.h"

namespace penstock::inline formats {

// As many as a double always keeps.
inline constexpr std::int64_t kDoubleDigits = 15;

// What numbers need before the point and after it.
struct Digits {
  std::int64_t whole = 0;
  std::int64_t places = 0;

  // Takes a number as JSON writes one.
  void make_room_for(std::string_view number);
  // Null if no decimal has so many.
  sql::Type decimal_type() const;
};

std::optional<sql::WideInteger> read_wide(std::string_view text, bool is_signed);
// Empty unless the double gives the same number back, and can still count in ones.
std::optional<double> read_exact_double(std::string_view text);
// The same, and with no more significant digits than count in a sink.
bool is_short_enough_for_double(std::string_view text);

}  // namespace penstock::inline formats
