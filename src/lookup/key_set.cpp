#include "lookup/key_set.h"

#include <array>
#include <bit>

#include "base/text/hex.h"
#include "lookup/packed_key.h"

namespace penstock::lookup {
namespace {

// Memory is asked for a key's bucket this many keys before it is read.
constexpr std::size_t kKeysAhead = 16;

std::string text_of(const Address& address) {
  const std::array<std::uint64_t, 3> words{address.head, address.middle, address.tail};
  const auto bytes = std::bit_cast<std::array<std::uint8_t, sizeof words>>(words);
  return "0x" + to_hex(std::span(bytes).first(kAddressBytes));
}

}  // namespace

KeySet::KeySet(std::size_t expected) : shards_((expected / AddressSet::kPageful) + 1) {}

std::size_t KeySet::shard_of(std::uint64_t hash) const {
  return ((hash >> 32U) * shards_.size()) >> 32U;
}

bool KeySet::insert(std::string_view key) {
  const auto [is_address, address, hash] = pack_key(key);
  if (!is_address) return others_.emplace(key).second;
  AddressSet& shard = shards_[shard_of(hash)];
  // Growing all the way would leave the heap full of holes. Not sooner: the keys may be text.
  if (shards_.size() > 1 && shard.size() == AddressSet::kPageful / 64) shard.reserve_page();
  return shard.insert(address, hash);
}

bool KeySet::erase(std::string_view key) {
  const auto [is_address, address, hash] = pack_key(key);
  return is_address ? shards_[shard_of(hash)].erase(address, hash) : others_.erase(key) > 0;
}

bool KeySet::contains(std::string_view key) const {
  const auto [is_address, address, hash] = pack_key(key);
  return is_address ? shards_[shard_of(hash)].contains(address, hash) : others_.contains(key);
}

std::vector<std::uint8_t> KeySet::contains(std::span<const std::string_view> keys) const {
  std::vector<std::uint8_t> present(keys.size());
  std::array<PackedKey, kKeysAhead> waiting;
  for (std::size_t i = 0; i < keys.size() + kKeysAhead; ++i) {
    PackedKey& key = waiting[i % kKeysAhead];
    if (i >= kKeysAhead) {
      const bool found = key.is_address
                             ? shards_[shard_of(key.hash)].contains(key.address, key.hash)
                             : others_.contains(keys[i - kKeysAhead]);
      present[i - kKeysAhead] = found ? 1 : 0;
    }
    if (i < keys.size()) {
      key = pack_key(keys[i]);
      shards_[shard_of(key.hash)].prefetch(key.hash);
    }
  }
  return present;
}

std::vector<std::string> KeySet::all() const {
  std::vector<std::string> keys(others_.begin(), others_.end());
  for (const AddressSet& shard : shards_) {
    shard.for_each([&](const Address& address) { keys.push_back(text_of(address)); });
  }
  return keys;
}

std::size_t KeySet::size() const {
  std::size_t total = others_.size();
  for (const AddressSet& shard : shards_) total += shard.size();
  return total;
}

}  // namespace penstock::lookup
