#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include <arrow/type_fwd.h>

namespace penstock {

// The most that a NUMERIC column of Postgres can declare.
constexpr int kMaxWideDecimalDigits = 1000;

struct DecimalSize {
  int precision = 0;
  int scale = 0;

  int whole_digits() const { return precision - scale; }
};

// The column type of decimals too long for Arrow's: an extension type over text. Each value has one
// spelling, with exactly `scale` places and no needless sign or leading zero: "-0.50".
std::shared_ptr<arrow::DataType> wide_decimal_type(DecimalSize size);
// Empty for any other type.
std::optional<DecimalSize> wide_decimal_size(const arrow::DataType& type);

std::string_view wide_decimal_text(const arrow::Array& array, std::int64_t row);

}  // namespace penstock
