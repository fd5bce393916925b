#pragma once

// Integers, decimals, dates and times reach a column through one exact form, so that none is
// rounded or wrapped on the way.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <arrow/type_fwd.h>

#include "base/wide/wide_int.h"
#include "sinks/clickhouse/column_type.h"

namespace penstock::sinks::clickhouse {

// The magnitude divided by ten to the scale. Dates and times count seconds since 1970.
struct ExactNumber {
  Uint256 magnitude;
  bool is_negative = false;
  int scale = 0;

  // Takes a sign, a point and an exponent.
  static std::optional<ExactNumber> parse(std::string_view text);
  // ISO 8601, in UTC unless it has an offset.
  static std::optional<ExactNumber> parse_time(std::string_view text);
  // Empty for the types that have to go through their text.
  static std::optional<ExactNumber> read(const arrow::Array& array, std::int64_t row);

  // Appends the bytes of an integer, Bool, decimal, date or time. False if it is not one of the
  // type's values.
  bool append_as(const ColumnType& type, std::string& out) const;
};

}  // namespace penstock::sinks::clickhouse
