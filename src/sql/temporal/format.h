#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/text/time.h"

namespace penstock::sql::temporal {

inline constexpr auto kMonthNames =
    std::to_array<std::string_view>({"January", "February", "March", "April", "May", "June", "July",
                                     "August", "September", "October", "November", "December"});
inline constexpr auto kDayNames = std::to_array<std::string_view>(
    {"Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"});

// A pattern in the syntax of Rust's chrono, which DataFusion uses: "%Y-%m-%d %H:%M:%S%.3f".
class Format {
 public:
  // Literal text, or one specifier.
  struct Item {
    char letter = 0;   // 0 for literal text.
    std::string text;  // The literal, or else what stands between the % and the letter.
  };

  // What the values to be written have.
  struct Parts {
    bool date = false;
    bool time = false;
    bool zone = false;
  };

  static Result<Format> for_writing(std::string_view pattern, Parts parts);
  static Result<Format> for_reading(std::string_view pattern);

  // `local` is the reading of a clock that is `offset` ahead of UTC.
  void write(std::string& out, Nanos local, std::int64_t offset) const;
  // The time since 1970; empty if the text does not match or names no real time.
  std::optional<Nanos> read(std::string_view text) const;

 private:
  Result<> append(std::string_view pattern);
  // The first item that has one of the letters, or null.
  const Item* find(std::string_view letters) const;

  std::vector<Item> items_;
};

}  // namespace penstock::sql::temporal
