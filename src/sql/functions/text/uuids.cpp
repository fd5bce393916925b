#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>

#include <arrow/type_fwd.h>
#include <openssl/rand.h>

#include "base/text/hex.h"
#include "sql/functions/text/parameters.h"
#include "sql/functions/text/rows.h"
#include "sql/functions/text/text.h"

namespace penstock::sql::text {
namespace {

enum class Version : std::uint8_t { kRandom = 4, kTimeOrdered = 7 };

Result<> append_uuid(Output& out, Version version) {
  std::array<std::uint8_t, 16> bytes{};
  if (RAND_bytes(bytes.data(), bytes.size()) != 1)
    return fail("OpenSSL has no random bytes to give");
  if (version == Version::kTimeOrdered) {
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    auto milliseconds = static_cast<std::uint64_t>(now / std::chrono::milliseconds(1));
    for (std::size_t i = 6; i-- > 0; milliseconds >>= 8U) bytes[i] = milliseconds & 0xffU;
  }
  constexpr unsigned kVariant = 0x80;
  bytes[6] = (bytes[6] & 0x0fU) | (static_cast<unsigned>(version) << 4U);
  bytes[8] = (bytes[8] & 0x3fU) | kVariant;
  std::string text = to_hex(bytes);
  for (const std::size_t dash : {8, 13, 18, 23}) text.insert(dash, 1, '-');
  out.append(text);
  return {};
}

BindFunction generator(Version version) {
  return binder({}, arrow::utf8(),
                each_row([version](const Row&, Output& out) { return append_uuid(out, version); }));
}

}  // namespace

void add_uuids(FunctionRegistry& registry) {
  registry.add({.name = "uuid",
                .signature = "uuid()",
                .description = "A random UUID for each row. A row that is read again gets another, "
                               "so it makes a poor key.",
                .example = {"length(uuid())", "36"},
                .is_volatile = true,
                .bind = generator(Version::kRandom)});
  registry.add(
      {.name = "uuid7",
       .signature = "uuid7()",
       .description = "Like uuid, but version 7, which begins with the time in milliseconds.",
       .example = {"substr(uuid7(), 15, 1)", R"("7")"},
       .is_volatile = true,
       .bind = generator(Version::kTimeOrdered)});
}

}  // namespace penstock::sql::text
