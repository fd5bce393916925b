#pragma once

// Reads the scalars of a reply where they lie.

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

#include <simdjson.h>

#include "base/text/hex.h"
#include "base/text/lanes.h"
#include "base/text/text.h"
#include "evm/chain/block.h"
#include "evm/rpc/malformed.h"

namespace penstock::evm {

namespace json = simdjson::ondemand;

inline constexpr std::size_t kAnyLength = 0;
// Leaves room for arithmetic on block numbers.
inline constexpr std::int64_t kMaxQuantity = std::int64_t{1} << 62U;

// Lower-cases hex digits in place. False if anything else is among them.
inline bool normalise_hex(char* digits, std::size_t count) {
  if (count >= lanes::kWidth) {
    lanes::Characters valid = lanes::kAllSet;
    lanes::for_each_run(count, [&](std::size_t at) {
      valid &= lanes::is_lower_case_hex(lanes::load(digits + at));
    });
    if (lanes::all(valid)) return true;  // As nearly every node sends them.
  }
  for (char& digit : std::span(digits, count)) {
    if (hex_digit_value(digit) < 0) return false;
    digit = static_cast<char>(digit | lanes::kLowerCaseBit);
  }
  return true;
}

// A scalar as written, which for hex saves unescaping it into a copy.
inline std::string_view token_of(json::value value) {
  std::string_view token = value.raw_json_token();
  while (!token.empty() && static_cast<unsigned char>(token.back()) <= ' ') token.remove_suffix(1);
  return token;
}

inline std::string_view unquoted(std::string_view token) {
  if (token.size() < 2 || token.front() != '"') return token;
  return token.substr(1, token.size() - 2);
}

inline std::int64_t read_quantity(json::value value, std::string_view field) {
  const std::string_view token = token_of(value);
  const auto number = token.starts_with('"') ? parse_quantity(unquoted(token)) : parse_int64(token);
  if (!number || *number < 0 || *number > kMaxQuantity) malformed(field);
  return *number;
}

// Checks hex, and lower-cases it in the body that holds it.
class HexReader {
 public:
  explicit HexReader(std::string& body) : body_(body.data()) {}

  std::string_view read_hex(json::value value, std::size_t chars, std::string_view field) const {
    const std::string_view token = token_of(value);
    const std::string_view text = unquoted(token);
    const bool fits = chars == kAnyLength ? text.size() % 2 == 0 : text.size() == chars;
    if (!fits || !token.starts_with("\"0x")) malformed(field);
    char* const writable = body_ + (text.data() - body_);
    if (!normalise_hex(writable + 2, text.size() - 2)) malformed(field);
    return text;
  }

  std::string_view read_address(json::value value, std::string_view field) const {
    const std::string_view token = token_of(value);
    if (!token.starts_with("\"xdc")) return read_hex(value, kAddressChars, field);
    const std::string_view text = unquoted(token).substr(1);
    char* const writable = body_ + (text.data() - body_);
    if (text.size() != kAddressChars || !normalise_hex(writable + 2, text.size() - 2)) {
      malformed(field);
    }
    std::ranges::copy(std::string_view("0x"), writable);
    return text;
  }

 private:
  char* body_;
};

}  // namespace penstock::evm
