#include "evm/keccak.h"

#include <new>

#include <openssl/evp.h>

namespace penstock::evm {

Result<Keccak> Keccak::create() {
  Keccak keccak;
  keccak.algorithm_.reset(EVP_MD_fetch(nullptr, "KECCAK-256", nullptr), EVP_MD_free);
  if (!keccak.algorithm_) return fail("OpenSSL offers no Keccak-256", "use OpenSSL 3.2 or later");
  return keccak;
}

Hash Keccak::operator()(std::span<const std::uint8_t> bytes) const {
  Hash hash{};
  if (EVP_Digest(bytes.data(), bytes.size(), hash.data(), nullptr, algorithm_.get(), nullptr) !=
      1) {
    throw std::bad_alloc();  // Nothing else can go wrong once the algorithm is fetched.
  }
  return hash;
}

}  // namespace penstock::evm
