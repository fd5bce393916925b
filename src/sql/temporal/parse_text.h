#pragma once

// How CAST reads dates, times and intervals, which is how DataFusion does. Malformed text gives
// nothing. An error is for text that DataFusion may read, which TRY_CAST must not turn into NULL.

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/error.h"
#include "base/text/time.h"

namespace penstock::sql::temporal {

// Text that has no zone of its own is `offset` ahead of UTC.
Result<std::optional<Nanos>> timestamp_from_text(std::string_view text, std::int64_t offset);
Result<std::optional<Nanos>> date_from_text(std::string_view text);
std::optional<Nanos> time_from_text(std::string_view text);
Result<std::optional<Interval>> interval_from_text(std::string_view text);

struct TimeUnit {
  std::string_view name;  // Singular.
  std::int64_t months = 0;
  std::int64_t nanos = 0;  // If it is not counted in months.
};

// By any of its spellings, such as "Hours" or "hr". Null if there is none.
const TimeUnit* find_unit(std::string_view word);

// Empty if a part is too large.
std::optional<Interval> make_interval(Nanos months, Nanos days, Nanos nanos);

}  // namespace penstock::sql::temporal
