#pragma once

#include <cstdint>
#include <cstring>

#include "devnet/bytes.h"

namespace penstock::devnet {

// Keeps apart the random streams that share a seed and an index.
enum class Stream : std::uint8_t {
  kToken,
  kWallet,
  kContract,
  kPool,
  kHash,
  kHeader,
  kActivity,
  kBloom,
  kCoins,
  kState,
  kTraffic,
};

// SplitMix64. Unlike the standard distributions, it gives the same numbers with every compiler.
class Random {
 public:
  Random(std::uint64_t seed, Stream stream, std::uint64_t index, std::uint64_t variant = 0)
      : state_(mix(mix(mix(mix(seed) + static_cast<std::uint64_t>(stream)) + index) + variant)) {}

  std::uint64_t next() { return mix(state_ += kIncrement); }

  // From 0 to `bound` - 1, for a bound below 2^32.
  std::int64_t below(std::int64_t bound) {
    return static_cast<std::int64_t>(((next() >> 32U) * static_cast<std::uint64_t>(bound)) >> 32U);
  }

  // As below(), but the lowest tenth of the range comes up nearly half of the time.
  std::int64_t skewed_below(std::int64_t bound) {
    const double uniform = static_cast<double>(next() >> 32U) * 0x1p-32;
    return static_cast<std::int64_t>(uniform * uniform * uniform * static_cast<double>(bound));
  }

  Word word() { return word_from_limbs({next(), next(), next(), next()}); }

  Address address() {
    const Word source = word();
    Address address{};
    std::memcpy(address.data(), source.data(), address.size());
    return address;
  }

 private:
  static constexpr std::uint64_t kIncrement = 0x9e3779b97f4a7c15;

  static std::uint64_t mix(std::uint64_t value) {
    value += kIncrement;
    value = (value ^ (value >> 30U)) * 0xbf58476d1ce4e5b9;
    value = (value ^ (value >> 27U)) * 0x94d049bb133111eb;
    return value ^ (value >> 31U);
  }

  std::uint64_t state_;
};

}  // namespace penstock::devnet
