#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "devnet/bytes.h"
#include "devnet/economy.h"

namespace penstock::devnet {

// As hex digits. Empty if the call reverts.
using Returned = std::optional<std::string>;

// Answers reads of the simulated tokens, of the collections and of Multicall3 at one block. An
// amount depends on the block and the arguments, but not on the transfers.
struct Contracts {
  const Economy& economy;
  Word block_hash;
  bool has_multicall = true;

  Returned call(const Address& to, std::span<const std::uint8_t> data) const;
};

}  // namespace penstock::devnet
