#include "devnet/bloom.h"

namespace penstock::devnet {

Result<BloomHasher> BloomHasher::create() { return BloomHasher(TRY(evm::Keccak::create())); }

void BloomHasher::remember(const Address& address) {
  addresses_.emplace(address, bits_of(address));
  remember(word_of(address));
}

void BloomHasher::remember(const Word& topic) { topics_.emplace(topic, bits_of(topic)); }

void BloomHasher::add(Bloom& bloom, const Address& address, std::span<const Word> topics) const {
  const auto set_bits = [&](const auto& remembered, const auto& value) {
    const auto found = remembered.find(value);
    for (const unsigned bit : found != remembered.end() ? found->second : bits_of(value)) {
      bloom[bloom.size() - 1 - (bit / 8)] |= 1U << (bit % 8);
    }
  };
  set_bits(addresses_, address);
  for (const Word& topic : topics) set_bits(topics_, topic);
}

// The low 11 bits of each of the hash's first three pairs of bytes.
BloomHasher::Bits BloomHasher::bits_of(std::span<const std::uint8_t> value) const {
  const evm::Hash hash = keccak_(value);
  Bits bits{};
  for (std::size_t i = 0; i < bits.size(); ++i) {
    bits[i] = static_cast<std::uint16_t>(((256U * hash[2 * i]) + hash[(2 * i) + 1]) % 2048U);
  }
  return bits;
}

}  // namespace penstock::devnet
