#include "lookup/postgres/scan.h"

#include <bit>
#include <cstring>
#include <utility>

#include <fmt/format.h>

#include "postgres/binary_format.h"

namespace penstock::lookup::pg {

Result<> scan_keys(postgres::Connection& connection, const Layout& layout,
                   const std::function<void(std::string_view, std::uint64_t)>& visit,
                   std::stop_token stop) {
  // A row is a count of 2 bytes, then each value after a length of 4.
  constexpr std::size_t kBeforeKey = 2 + 4;
  constexpr std::size_t kAfterKey = 4 + sizeof(std::uint64_t);
  bool is_first = true;
  return connection.copy_out(
      fmt::format("COPY (SELECT {0}, {1} FROM {2} WHERE {0} IS NOT NULL) TO STDOUT (FORMAT binary)",
                  layout.stored_key(), hash_of(layout.stored_key()), layout.from()),
      [&](std::string_view row) {
        if (std::exchange(is_first, false)) row.remove_prefix(postgres::kCopyHeader.size());
        if (row.size() < kBeforeKey + kAfterKey) return;  // The trailer.
        std::uint64_t hash = 0;
        std::memcpy(&hash, row.end() - sizeof hash, sizeof hash);
        visit(row.substr(kBeforeKey, row.size() - kBeforeKey - kAfterKey),
              std::endian::native == std::endian::big ? hash : std::byteswap(hash));
      },
      std::move(stop));
}

}  // namespace penstock::lookup::pg
