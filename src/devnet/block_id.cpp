#include "devnet/block_id.h"

#include <bit>

#include "devnet/random.h"

namespace penstock::devnet {
namespace {

// Hides a value behind a random limb of the same hash, or uncovers it again.
std::uint64_t masked(std::uint64_t value, std::uint64_t key) {
  return value ^ Random(key, Stream::kHash, 0).next();
}

// The same at less cost, because every transaction needs it.
std::uint64_t lightly_masked(std::uint64_t value, std::uint64_t key) {
  return value ^ (key * 0xbf58476d1ce4e5b9);
}

}  // namespace

Word hash_of(std::uint64_t seed, BlockId id) {
  Random random(seed, Stream::kHash, id.number, id.fork);
  const std::uint64_t number_key = random.next();
  const std::uint64_t fork_key = random.next();
  return word_from_limbs(
      {number_key, fork_key, masked(id.number, number_key), masked(id.fork, fork_key)});
}

BlockId id_in(const Word& hash) {
  return {.number = std::bit_cast<std::int64_t>(masked(limb(hash, 2), limb(hash, 0))),
          .fork = std::bit_cast<std::int64_t>(masked(limb(hash, 3), limb(hash, 1)))};
}

Word transaction_hash(const Word& random, BlockId block) {
  const std::uint64_t number_key = limb(random, 0);
  const std::uint64_t fork_key = limb(random, 1);
  return word_from_limbs({number_key, fork_key, lightly_masked(block.number, number_key),
                          lightly_masked(block.fork, fork_key)});
}

BlockId block_of_transaction(const Word& hash) {
  return {.number = std::bit_cast<std::int64_t>(lightly_masked(limb(hash, 2), limb(hash, 0))),
          .fork = std::bit_cast<std::int64_t>(lightly_masked(limb(hash, 3), limb(hash, 1)))};
}

}  // namespace penstock::devnet
