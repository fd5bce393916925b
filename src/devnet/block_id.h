#pragma once

#include <cstdint>

#include "devnet/bytes.h"

namespace penstock::devnet {

// Names a simulated block. Fork 0 is the original chain, and each reorg starts the next.
struct BlockId {
  std::int64_t number = 0;
  std::int64_t fork = 0;
};

// Looks random but can be read back, so finding a block by its hash needs no index.
Word hash_of(std::uint64_t seed, BlockId id);
// Gives an id for any word, so its hash must still be compared.
BlockId id_in(const Word& hash);

// Likewise a transaction's hash, made of a random word, tells its block.
Word transaction_hash(const Word& random, BlockId block);
// Gives an id for any word, so the block must still be searched.
BlockId block_of_transaction(const Word& hash);

}  // namespace penstock::devnet
