#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>

#include "base/error.h"

struct evp_md_st;

namespace penstock::evm {

using Hash = std::array<std::uint8_t, 32>;

// Keccak-256 as Ethereum uses it, which is not SHA-3. Cheap to copy and safe to share.
class Keccak {
 public:
  static Result<Keccak> create();

  Hash operator()(std::span<const std::uint8_t> bytes) const;

 private:
  Keccak() = default;

  std::shared_ptr<evp_md_st> algorithm_;
};

}  // namespace penstock::evm
