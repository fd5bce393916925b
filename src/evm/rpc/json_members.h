#pragma once

// Reads the members of a parsed block, transaction or receipt.

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include <simdjson.h>

#include "base/text/hex.h"
#include "base/text/text.h"
#include "base/wide/wide_int.h"
#include "evm/chain/block.h"
#include "evm/logs/bloom.h"
#include "evm/rpc/malformed.h"

namespace penstock::evm {

namespace dom = simdjson::dom;

// One member of an object that is there, and not null.
class Member {
 public:
  static std::optional<Member> find(dom::object object, std::string_view key) {
    dom::element value;
    if (object[key].get(value) != simdjson::SUCCESS || value.is_null()) return std::nullopt;
    return Member(key, value);
  }

  static Member require(dom::object object, std::string_view key) {
    const auto member = find(object, key);
    if (!member) malformed(key);
    return *member;
  }

  // Some nodes write an absent number or address so.
  bool is_blank() const { return value_.is_string() && (text().empty() || text() == "0x"); }

  std::string hex() const { return "0x" + ascii_lower(hex_digits()); }

  std::string hex(std::size_t chars) const {
    if (hex_digits().size() + 2 != chars) malformed(key_);
    return hex();
  }

  Bloom bloom() const { return parse_bloom(text()); }

  dom::array array() const {
    if (!value_.is_array()) malformed(key_);
    return value_.get_array().value();
  }

  std::string hash_list() const {
    std::string joined;
    for (const dom::element each : array()) {
      if (!joined.empty()) joined += ',';
      joined += Member(key_, each).hex(kWordChars);
    }
    return joined;
  }

  Uint256 wide() const {
    if (value_.is_uint64()) return {.limbs = {value_.get_uint64().value()}};
    const auto number = Uint256::from_hex(hex_digits());
    if (!number) malformed(key_);
    return *number;
  }

  // Empty above 63 bits. Some chains have such nonces and gas limits, and must stay readable.
  std::optional<std::int64_t> integer() const {
    const Uint256 number = wide();
    if (number > Uint256{.limbs = {std::numeric_limits<std::int64_t>::max()}}) return std::nullopt;
    return static_cast<std::int64_t>(number.limbs[0]);
  }

  double floating() const {
    if (value_.is_number()) return value_.get_double().value();
    const bool is_hex = text().starts_with("0x");
    const std::string_view digits = is_hex ? hex_digits() : text();
    double number = 0;
    const auto [end, error] =
        std::from_chars(digits.begin(), digits.end(), number,
                        is_hex ? std::chars_format::hex : std::chars_format::general);
    if (error != std::errc{} || end != digits.end() || !std::isfinite(number)) malformed(key_);
    return number;
  }

 private:
  Member(std::string_view key, dom::element value) : key_(key), value_(value) {}

  std::string_view text() const {
    if (!value_.is_string()) malformed(key_);
    return value_.get_string().value();
  }

  std::string_view hex_digits() const {
    const bool is_xdc_address = text().starts_with("xdc") && text().size() == kAddressChars + 1;
    if (!is_xdc_address && !text().starts_with("0x")) malformed(key_);
    const std::string_view digits = text().substr(is_xdc_address ? 3 : 2);
    if (std::ranges::any_of(digits, [](char digit) { return hex_digit_value(digit) < 0; })) {
      malformed(key_);
    }
    return digits;
  }

  std::string_view key_;
  dom::element value_;
};

inline std::string read_hash(dom::object object, std::string_view key) {
  return Member::require(object, key).hex(kWordChars);
}

inline std::int64_t read_integer(dom::object object, std::string_view key) {
  const auto number = Member::require(object, key).integer();
  if (!number) malformed(key);
  return *number;
}

inline bool shows_activity(dom::object block) {
  const auto gas = Member::find(block, "gasUsed");
  const auto bloom = Member::find(block, "logsBloom");
  return gas && !gas->is_blank() && gas->wide() != Uint256{} && bloom && bloom->bloom() != Bloom{};
}

inline std::vector<dom::element> transactions_of(dom::object block) {
  std::vector<dom::element> transactions;
  // Nodes written in Go may send an empty list as null.
  if (block["transactions"].is_null()) return transactions;
  for (const dom::element each : Member::require(block, "transactions").array())
    transactions.push_back(each);
  return transactions;
}

// Without its bloom and its transactions.
inline BlockHeader read_bare_header(dom::object block) {
  return {.number = read_integer(block, "number"),
          .hash = read_hash(block, "hash"),
          .parent_hash = read_hash(block, "parentHash"),
          .timestamp = read_integer(block, "timestamp"),
          .is_hollow = transactions_of(block).empty() && shows_activity(block)};
}

}  // namespace penstock::evm
