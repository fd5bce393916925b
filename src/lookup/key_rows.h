#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <absl/container/flat_hash_map.h>

#include "lookup/address_set.h"

namespace penstock::lookup {

// Gets the packed values of the key at that place among those asked for.
using TakeValues = std::function<void(std::size_t, std::string_view)>;

// The further columns of each key. As in a KeySet, addresses are packed, so that a lookup of short
// values reads one slot and follows no pointer.
class KeyRows {
 public:
  struct Row {
    std::string values;
    std::uint64_t hash = 0;
  };

  Row& operator[](std::string_view key);
  std::optional<Row> extract(std::string_view key);
  void find(std::span<const std::string_view> keys, const TakeValues& take) const;

 private:
  struct Hash {
    std::size_t operator()(const Address& address) const { return hash_of(address); }
  };

  absl::flat_hash_map<Address, Row, Hash> addresses_;
  absl::flat_hash_map<std::string, Row> others_;
};

}  // namespace penstock::lookup
