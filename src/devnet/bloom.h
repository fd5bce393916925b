#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <unordered_map>

#include "base/error.h"
#include "devnet/bytes.h"
#include "evm/keccak.h"

namespace penstock::devnet {

using Bloom = Bytes<256>;

// Sets the bits of a logsBloom. Keccak costs more than all else in a block, so the bits of values
// that recur are worked out beforehand.
class BloomHasher {
 public:
  static Result<BloomHasher> create();

  void remember(const Address& address);  // As a log's address and as a topic.
  void remember(const Word& topic);

  void add(Bloom& bloom, const Address& address, std::span<const Word> topics) const;

 private:
  using Bits = std::array<std::uint16_t, 3>;

  // The tail of an address or hash is random already.
  struct TailHash {
    std::size_t operator()(const Word& word) const noexcept { return limb(word, 3); }
    std::size_t operator()(const Address& address) const noexcept {
      return limb(word_of(address), 3);
    }
  };

  explicit BloomHasher(evm::Keccak keccak) : keccak_(std::move(keccak)) {}

  Bits bits_of(std::span<const std::uint8_t> value) const;

  evm::Keccak keccak_;
  std::unordered_map<Address, Bits, TailHash> addresses_;
  std::unordered_map<Word, Bits, TailHash> topics_;
};

}  // namespace penstock::devnet
