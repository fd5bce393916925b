#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_set.h>

#include "lookup/address_set.h"

namespace penstock::lookup {

// A set of text keys. Lower-case addresses are packed into 20 bytes; matching stays exact.
class KeySet {
 public:
  // It is most compact with about `expected` keys, and holds any number.
  explicit KeySet(std::size_t expected = 0);

  // Each returns whether the set changed.
  bool insert(std::string_view key);
  bool erase(std::string_view key);

  bool contains(std::string_view key) const;
  // 1 for each key in the set, else 0. Much faster than asking one by one.
  std::vector<std::uint8_t> contains(std::span<const std::string_view> keys) const;
  std::size_t size() const;
  std::vector<std::string> all() const;

 private:
  std::size_t shard_of(std::uint64_t hash) const;

  std::vector<AddressSet> shards_;
  absl::flat_hash_set<std::string> others_;
};

}  // namespace penstock::lookup
