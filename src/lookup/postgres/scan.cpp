#include "lookup/postgres/scan.h"

#include <bit>
#include <cstring>
#include <utility>

#include <fmt/format.h>

#include "postgres/binary_format.h"

namespace penstock::lookup::pg {

Result<> scan_keys(postgres::Connection& connection, const Layout& layout, const VisitRow& visit,
                   std::stop_token stop) {
  // A row is a count of 2 bytes, then each value after a length of 4.
  constexpr std::size_t kBeforeHash = 2 + 4;
  constexpr std::size_t kAfterHash = kBeforeHash + sizeof(std::uint64_t);
  bool is_first = true;
  return connection.copy_out(
      fmt::format(
          "COPY (SELECT {0}, {1}{2} FROM {3} WHERE {1} IS NOT NULL) TO STDOUT (FORMAT binary)",
          layout.row_hash(), layout.stored_key(), layout.values(), layout.from()),
      [&](std::string_view row) {
        if (std::exchange(is_first, false)) row.remove_prefix(postgres::kCopyHeader.size());
        if (row.size() < kAfterHash) return;  // The trailer.
        std::uint64_t hash = 0;
        std::memcpy(&hash, &row[kBeforeHash], sizeof hash);
        const std::string_view key = unpack(row.substr(kAfterHash), 0).value_or("");
        visit(key, std::endian::native == std::endian::big ? hash : std::byteswap(hash),
              row.substr(kAfterHash + sizeof(std::int32_t) + key.size()));
      },
      std::move(stop));
}

}  // namespace penstock::lookup::pg
