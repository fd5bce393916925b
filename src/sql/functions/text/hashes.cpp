#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <arrow/type_fwd.h>
#include <fmt/format.h>
#include <openssl/evp.h>
#include <xxhash.h>

#include "base/text/hex.h"
#include "sql/functions/text/parameters.h"
#include "sql/functions/text/rows.h"
#include "sql/functions/text/text.h"

namespace penstock::sql::text {
namespace {

using enum Parameter;

struct Algorithm {
  std::string_view name;
  const char* openssl_name;
};

constexpr auto kAlgorithms = std::to_array<Algorithm>({
    {"md5", "MD5"},
    {"sha224", "SHA2-224"},
    {"sha256", "SHA2-256"},
    {"sha384", "SHA2-384"},
    {"sha512", "SHA2-512"},
    {"blake2s", "BLAKE2S-256"},
    {"blake2b", "BLAKE2B-512"},
});

enum class Form : std::uint8_t { kBytes, kHex };

std::optional<Binding> bind_hash(Call& call, std::string_view name, Form form) {
  const auto* known = std::ranges::find(kAlgorithms, name, &Algorithm::name);
  if (known == kAlgorithms.end()) {
    return call.error(call.span(), fmt::format("the algorithm '{}' is not supported", name),
                      "use md5, sha224, sha256, sha384, sha512, blake2s or blake2b");
  }
  const std::shared_ptr<EVP_MD> algorithm(EVP_MD_fetch(nullptr, known->openssl_name, nullptr),
                                          EVP_MD_free);
  if (!algorithm) {
    return call.error(call.span(), fmt::format("OpenSSL does not provide {} here", name),
                      "check which providers its configuration enables");
  }
  const auto hash = [algorithm, form](const Row& row, Output& out) -> Result<> {
    const auto input = bytes_of(row.text(0));
    std::array<std::uint8_t, EVP_MAX_MD_SIZE> digest{};
    unsigned size = 0;
    if (EVP_Digest(input.data(), input.size(), digest.data(), &size, algorithm.get(), nullptr) !=
        1) {
      return fail("OpenSSL could not compute the hash");
    }
    if (form == Form::kHex) {
      out.append(to_hex({digest.data(), size}));
    } else {
      out.append({reinterpret_cast<const char*>(digest.data()), size});
    }
    return {};
  };
  return Binding{form == Form::kHex ? arrow::utf8() : arrow::binary(), each_row(hash), 1};
}

BindFunction hasher(std::string_view name, Form form) {
  return [name, form](Call& call) -> std::optional<Binding> {
    if (!Parameters{{kAnyAsBytes}}.accept(call)) return std::nullopt;
    return bind_hash(call, name, form);
  };
}

std::optional<Binding> bind_digest(Call& call) {
  if (!Parameters{{kAnyAsBytes, kText}}.accept(call)) return std::nullopt;
  const std::optional<std::string> name = call.constant_text(1);
  if (!name) return std::nullopt;
  return bind_hash(call, *name, Form::kBytes);
}

Result<> xxhash(const Row& row, Output& out) {
  const auto input = bytes_of(row.text(0));
  const XXH128_hash_t hash = XXH3_128bits(input.data(), input.size());
  out.append(fmt::format("{:016x}{:016x}", hash.high64, hash.low64));
  return {};
}

}  // namespace

void add_hashes(FunctionRegistry& registry) {
  registry.add({.name = "md5",
                .signature = "md5(text or bytes)",
                .description = "The MD5 hash, as hex text.",
                .example = {"md5('abc')", R"("900150983cd24fb0d6963f7d28e17f72")"},
                .bind = hasher("md5", Form::kHex)});
  const auto add_sha = [&](const char* name, int bits, const char* start_of_abc) {
    registry.add({.name = name,
                  .signature = fmt::format("{}(text or bytes)", name),
                  .description = fmt::format("The SHA-{} hash, as bytes.", bits),
                  .example = {fmt::format("left(encode({}('abc'), 'hex'), 8)", name), start_of_abc},
                  .bind = hasher(name, Form::kBytes)});
  };
  add_sha("sha224", 224, R"("23097d22")");
  add_sha("sha256", 256, R"("ba7816bf")");
  add_sha("sha384", 384, R"("cb00753f")");
  add_sha("sha512", 512, R"("ddaf35a1")");
  registry.add({.name = "digest",
                .signature = "digest(text or bytes, algorithm)",
                .description = "A hash, as bytes. The algorithm is a constant: md5, sha224, "
                               "sha256, sha384, sha512, blake2s or blake2b.",
                .example = {"digest('abc', 'md5')", R"("900150983cd24fb0d6963f7d28e17f72")"},
                .bind = bind_digest});
  registry.add({.name = "_gs_xxhash",
                .aliases = {"xxhash"},
                .signature = "_gs_xxhash(text)",
                .description = "The 128-bit XXH3 hash, as hex text.",
                .example = {"_gs_xxhash('')", R"("99aa06d3014798d86001c324468d497f")"},
                .bind = binder({{kBytes}}, arrow::utf8(), each_row(xxhash))});
}

}  // namespace penstock::sql::text
