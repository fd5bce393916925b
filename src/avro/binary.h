#pragma once

// The primitives of Avro's binary encoding.

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "base/error.h"

namespace penstock::avro {

void write_long(std::string& out, std::int64_t value);
// With their length.
void write_bytes(std::string& out, std::string_view bytes);
template <class Real>
void write_real(std::string& out, Real value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

// Each takes its value from the front of `in`.
Result<std::int64_t> read_long(std::string_view& in);
Result<std::string_view> read_fixed(std::string_view& in, std::int64_t size);
Result<std::string_view> read_bytes(std::string_view& in);
template <class Real>
Result<Real> read_real(std::string_view& in) {
  Real value{};
  std::memcpy(&value, TRY(read_fixed(in, sizeof value)).data(), sizeof value);
  return value;
}

// A decimal's digits, with no point, from and to big-endian two's complement.
std::string decimal_bytes(const std::string& digits);
void append_decimal(std::string& out, std::string_view bytes, int scale);

}  // namespace penstock::avro
