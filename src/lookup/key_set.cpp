#include "lookup/key_set.h"

#include <algorithm>
#include <cstring>

#include "base/hex.h"

namespace penstock::lookup {
namespace {

// A hash set's capacity is a power of two, so one set wastes up to half its memory. With this many
// keys a shard fills 65,536 slots almost to the 7/8 at which it would double.
constexpr std::size_t kKeysPerShard = 53'000;
// Memory is asked for this many keys' slots before the first is read.
constexpr std::size_t kProbeGroup = 32;

constexpr std::uint8_t kNotADigit = 0xff;
constexpr auto kLowerCaseDigits = [] {
  std::array<std::uint8_t, 256> values{};
  values.fill(kNotADigit);
  for (const char c : std::string_view("0123456789abcdef")) {
    values[static_cast<unsigned char>(c)] = static_cast<std::uint8_t>(hex_digit_value(c));
  }
  return values;
}();

}  // namespace

KeySet::KeySet(std::size_t expected) : shards_((expected / kKeysPerShard) + 1) {}

bool KeySet::pack(std::string_view key, Address& address) {
  if (key.size() != 2 + (2 * address.size()) || !key.starts_with("0x")) return false;
  unsigned seen = 0;
  for (std::size_t i = 0; i < address.size(); ++i) {
    const unsigned high = kLowerCaseDigits[static_cast<unsigned char>(key[2 + (2 * i)])];
    const unsigned low = kLowerCaseDigits[static_cast<unsigned char>(key[3 + (2 * i)])];
    seen |= high | low;
    address[i] = static_cast<std::uint8_t>((high << 4U) | low);
  }
  return seen != kNotADigit;
}

// Vanity addresses share their ends, so all bytes are mixed.
std::size_t KeySet::shard_of(const Address& address) const {
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15U;
  std::array<std::uint32_t, 5> words{};
  std::memcpy(words.data(), address.data(), address.size());
  std::uint64_t mixed = 0;
  for (const std::uint32_t word : words) mixed = (mixed + word) * kGoldenRatio;
  return ((mixed >> 32U) * shards_.size()) >> 32U;
}

bool KeySet::insert(std::string_view key) {
  Address address;
  if (!pack(key, address)) return others_.emplace(key).second;
  Shard& shard = shards_[shard_of(address)];
  // Doubling all the way would leave the heap full of holes. Not sooner: the keys may be text.
  if (shards_.size() > 1 && shard.size() == kKeysPerShard / 64) shard.reserve(kKeysPerShard);
  return shard.insert(address).second;
}

bool KeySet::erase(std::string_view key) {
  if (Address address; pack(key, address)) return shards_[shard_of(address)].erase(address) > 0;
  return others_.erase(key) > 0;
}

bool KeySet::contains(std::string_view key) const {
  if (Address address; pack(key, address)) return shards_[shard_of(address)].contains(address);
  return others_.contains(key);
}

std::vector<std::uint8_t> KeySet::contains(std::span<const std::string_view> keys) const {
  std::vector<std::uint8_t> present(keys.size());
  std::array<Address, kProbeGroup> addresses{};
  std::array<const Shard*, kProbeGroup> shards{};
  for (std::size_t first = 0; first < keys.size(); first += kProbeGroup) {
    const std::size_t count = std::min(kProbeGroup, keys.size() - first);
    for (std::size_t i = 0; i < count; ++i) {
      shards[i] = pack(keys[first + i], addresses[i]) ? &shards_[shard_of(addresses[i])] : nullptr;
      if (shards[i] != nullptr) shards[i]->prefetch(addresses[i]);
    }
    for (std::size_t i = 0; i < count; ++i) {
      const bool found = shards[i] != nullptr ? shards[i]->contains(addresses[i])
                                              : others_.contains(keys[first + i]);
      present[first + i] = found ? 1 : 0;
    }
  }
  return present;
}

std::vector<std::string> KeySet::all() const {
  std::vector<std::string> keys(others_.begin(), others_.end());
  for (const Shard& shard : shards_) {
    for (const Address& address : shard) append_hex(keys.emplace_back("0x"), address);
  }
  return keys;
}

std::size_t KeySet::size() const {
  std::size_t total = others_.size();
  for (const Shard& shard : shards_) total += shard.size();
  return total;
}

}  // namespace penstock::lookup
