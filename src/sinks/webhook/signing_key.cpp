#include "sinks/webhook/signing_key.h"

#include <array>

#include <arrow/util/base64.h>
#include <fmt/format.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include "base/hex.h"
#include "base/text.h"

namespace penstock::sinks::webhook {
namespace {

constexpr std::size_t kFewestBytes = 24;
constexpr std::size_t kMostBytes = 64;
constexpr std::string_view kBase64Digits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

std::unexpected<Error> malformed() {
  return fail(fmt::format("a signing key is {} and then {} to {} bytes in base64",
                          SigningKey::kPrefix, kFewestBytes, kMostBytes),
              "make one with `echo whsec_$(openssl rand -base64 32)`");
}

}  // namespace

Result<SigningKey> SigningKey::parse(std::string_view text) {
  text = trim(text);
  if (!text.starts_with(kPrefix)) return malformed();
  text.remove_prefix(kPrefix.size());
  while (text.ends_with('=')) text.remove_suffix(1);
  const std::size_t size = text.size() * 3 / 4;
  if (size < kFewestBytes || size > kMostBytes || text.size() % 4 == 1 ||
      text.find_first_not_of(kBase64Digits) != std::string_view::npos) {
    return malformed();
  }
  // OpenSSL decodes whole groups of four digits only.
  const std::string groups = std::string(text) + std::string((4 - (text.size() % 4)) % 4, 'A');
  std::vector<unsigned char> bytes(groups.size());
  EVP_DecodeBlock(bytes.data(), bytes_of(groups).data(), static_cast<int>(groups.size()));
  bytes.resize(size);
  return SigningKey({bytes.begin(), bytes.end()});
}

Result<std::vector<http::Header>> SigningKey::sign(const std::string& id,
                                                   std::chrono::sys_seconds time,
                                                   std::string_view body) const {
  const std::string seconds = std::to_string(time.time_since_epoch().count());
  const std::string content = fmt::format("{}.{}.{}", id, seconds, body);
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  if (HMAC(EVP_sha256(), bytes_.data(), static_cast<int>(bytes_.size()), bytes_of(content).data(),
           content.size(), digest.data(), nullptr) == nullptr) {
    return fail("OpenSSL could not sign the request");
  }
  const std::string signature =
      arrow::util::base64_encode(std::string(digest.begin(), digest.end()));
  return std::vector<http::Header>{
      {"webhook-id", id}, {"webhook-timestamp", seconds}, {"webhook-signature", "v1," + signature}};
}

}  // namespace penstock::sinks::webhook
