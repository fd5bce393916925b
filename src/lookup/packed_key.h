#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/text/lanes.h"
#include "lookup/address_set.h"

namespace penstock::lookup {

inline constexpr std::size_t kAddressBytes = 20;

// A key that is ready to be looked up.
struct PackedKey {
  bool is_address = false;
  Address address;
  std::uint64_t hash = 0;
};

[[gnu::always_inline]] inline PackedKey pack_key(std::string_view key) {
  if (key.size() != 2 + (2 * kAddressBytes) || key[0] != '0' || key[1] != 'x') return {};
  const lanes::Characters head = lanes::load(&key[2]);
  const lanes::Characters middle = lanes::load(&key[2 + lanes::kWidth]);
  const lanes::Characters last = lanes::load(&key[key.size() - lanes::kWidth]);
  if (!lanes::all(lanes::is_lower_case_hex(head) & lanes::is_lower_case_hex(middle) &
                  lanes::is_lower_case_hex(last))) {
    return {};
  }
  const Address address{lanes::decode_hex(head), lanes::decode_hex(middle),
                        static_cast<std::uint32_t>(lanes::decode_hex(last) >> 32U)};
  return {true, address, hash_of(address)};
}

}  // namespace penstock::lookup
