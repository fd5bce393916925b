#pragma once

// Dates, times, timestamps and durations are all counts of ticks, so one kernel serves every unit.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <arrow/type_fwd.h>

#include "base/text/time.h"
#include "sql/exec/scalar.h"

namespace penstock::sql::temporal {

// The zone of now() and of TIMESTAMP WITH TIME ZONE.
inline constexpr const char* kUtc = "+00:00";

bool is_date(const Type& type);
bool is_time(const Type& type);
bool is_timestamp(const Type& type);
bool is_duration(const Type& type);
bool is_interval(const Type& type);
// Of any width or sign.
bool is_whole_number(const Type& type);

Type nano_timestamp(const std::string& zone = {});
// Empty unless the type is a timestamp that has one.
std::string zone_of(const Type& type);
bool has_named_zone(const Type& type);
std::unexpected<Error> refuse_zone(std::string_view zone);

// Converts between nanoseconds and the ticks of a type that has no named zone.
class Scale {
 public:
  explicit Scale(Type type);

  std::int64_t tick() const { return tick_; }
  std::int64_t offset() const { return offset_; }

  Nanos nanos(std::int64_t ticks) const { return Nanos{ticks} * tick_; }
  // As a clock in the type's zone reads.
  Nanos local(std::int64_t ticks) const { return nanos(ticks) + offset_; }
  // Rounds down. Fails outside the type's range.
  Result<std::int64_t> ticks(Nanos value) const;

 private:
  Type type_;
  std::int64_t tick_;
  std::int64_t offset_;
};

// Lets `kernel` read and write all ticks as 64 bits, although some types store 32.
Kernel with_wide_ticks(Kernel kernel);

template <class Fn>
Kernel ticks_kernel(Fn function) {
  return with_wide_ticks(row_kernel(std::move(function)));
}

// Each of these reports its own mistakes.
std::nullopt_t report(Call& call, std::size_t argument, const Error& error);
std::nullopt_t wrong_type(Call& call, std::size_t argument, std::string_view wanted);
bool expect_fixed_zone(Call& call, std::size_t argument);
// Accepts a timestamp, and converts a date, text or NULL to one.
bool expect_timestamp(Call& call, std::size_t argument);
// Demands constant text that names UTC or an offset.
std::optional<std::string> constant_zone(Call& call, std::size_t argument);

}  // namespace penstock::sql::temporal
