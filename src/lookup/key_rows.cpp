#include "lookup/key_rows.h"

#include <algorithm>
#include <array>
#include <utility>

#include "lookup/packed_key.h"

namespace penstock::lookup {

KeyRows::Row& KeyRows::operator[](std::string_view key) {
  const PackedKey packed = pack_key(key);
  return packed.is_address ? addresses_[packed.address] : others_[key];
}

std::optional<KeyRows::Row> KeyRows::extract(std::string_view key) {
  const auto from = [](auto& rows, const auto& wanted) {
    auto node = rows.extract(wanted);
    return node ? std::optional(std::move(node.mapped())) : std::nullopt;
  };
  const PackedKey packed = pack_key(key);
  return packed.is_address ? from(addresses_, packed.address) : from(others_, key);
}

// In rounds, so that the processor waits for many slots at once.
void KeyRows::find(std::span<const std::string_view> keys, const TakeValues& take) const {
  constexpr std::size_t kRound = 32;
  const auto in = [](const auto& rows, const auto& wanted) {
    const auto found = rows.find(wanted);
    return found == rows.end() ? nullptr : &found->second;
  };
  std::array<PackedKey, kRound> packed;
  std::array<const Row*, kRound> rows{};
  for (std::size_t first = 0; first < keys.size(); first += kRound) {
    const std::size_t count = std::min(kRound, keys.size() - first);
    for (std::size_t i = 0; i < count; ++i) {
      packed[i] = pack_key(keys[first + i]);
      addresses_.prefetch(packed[i].address);
    }
    for (std::size_t i = 0; i < count; ++i)
      rows[i] =
          packed[i].is_address ? in(addresses_, packed[i].address) : in(others_, keys[first + i]);
    for (std::size_t i = 0; i < count; ++i) {
      if (rows[i] != nullptr) take(first + i, rows[i]->values);
    }
  }
}

}  // namespace penstock::lookup
