#include "webhook/signing_key.h"

#include <array>

#include <arrow/util/base64.h>
#include <fmt/format.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include "base/text/hex.h"
#include "base/text/text.h"

namespace penstock::webhook {
namespace {

constexpr std::size_t kFewestBytes = 24;
constexpr std::size_t kMostKeyBytes = 64;
constexpr std::size_t kMostKeys = 4;
constexpr std::string_view kBase64Digits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

std::unexpected<Error> malformed() {
  return fail(fmt::format("a signing key is {} and then {} to {} bytes in base64",
                          SigningKey::kPrefix, kFewestBytes, kMostKeyBytes),
              "make one with `echo whsec_$(openssl rand -base64 32)`");
}

Result<std::string> bytes_in(std::string_view text) {
  if (!text.starts_with(SigningKey::kPrefix)) return malformed();
  text.remove_prefix(SigningKey::kPrefix.size());
  while (text.ends_with('=')) text.remove_suffix(1);
  const std::size_t size = text.size() * 3 / 4;
  if (size < kFewestBytes || size > kMostKeyBytes || text.size() % 4 == 1 ||
      text.find_first_not_of(kBase64Digits) != std::string_view::npos) {
    return malformed();
  }
  // OpenSSL decodes whole groups of four digits only.
  const std::string groups = std::string(text) + std::string((4 - (text.size() % 4)) % 4, 'A');
  std::vector<unsigned char> bytes(groups.size());
  EVP_DecodeBlock(bytes.data(), bytes_of(groups).data(), static_cast<int>(groups.size()));
  bytes.resize(size);
  return std::string(bytes.begin(), bytes.end());
}

}  // namespace

Result<SigningKey> SigningKey::parse(std::string_view text) {
  std::vector<std::string> keys;
  text = trim(text);
  do {
    if (keys.size() == kMostKeys) {
      return fail(fmt::format("a secret may hold {} signing keys", kMostKeys), "remove the oldest");
    }
    const std::string_view key = text.substr(0, text.find_first_of(" \t\r\n"));
    keys.push_back(TRY(bytes_in(key)));
    text = trim(text.substr(key.size()));
  } while (!text.empty());
  return SigningKey(std::move(keys));
}

Result<std::vector<http::Header>> SigningKey::sign(const std::string& id,
                                                   std::chrono::sys_seconds time,
                                                   std::string_view body) const {
  const std::string seconds = std::to_string(time.time_since_epoch().count());
  const std::string content = fmt::format("{}.{}.{}", id, seconds, body);
  std::string signatures;
  for (const std::string& key : keys_) {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
    if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), bytes_of(content).data(),
             content.size(), digest.data(), nullptr) == nullptr) {
      return fail("OpenSSL could not sign the request");
    }
    signatures += signatures.empty() ? "v1," : " v1,";
    signatures += arrow::util::base64_encode(std::string(digest.begin(), digest.end()));
  }
  return std::vector<http::Header>{
      {"webhook-id", id}, {"webhook-timestamp", seconds}, {"webhook-signature", signatures}};
}

}  // namespace penstock::webhook
