#include "lookup/store.h"

#include <algorithm>

#include <fmt/format.h>

namespace penstock::lookup {

Entries Entries::part(std::size_t first, std::size_t most) const {
  const std::size_t count = std::min(most, keys.size() - first);
  return {keys.subspan(first, count), columns,
          columns.empty() ? values : values.subspan(first, count)};
}

void Contents::add(std::string_view key, std::uint64_t hash, std::string_view values) {
  const bool is_new = keys.insert(key);
  checksum += hash;
  if (values.empty()) return;
  KeyRows::Row& row = rows[key];
  row = {std::string(is_new ? values : kSeveralRows), row.hash + hash};
}

std::unexpected<Error> repeated_key(std::string_view key) {
  return fail(fmt::format("the key {:?} occurs twice, so a join cannot tell its values", key),
              "delete all its rows but one; an address counts in any letter case");
}

std::unexpected<Error> progress_lost() {
  return std::unexpected(
      Error{.message =
                "its stored position is not the one last committed, as after a failover or restore",
            .retry = Retry::kResume});
}

}  // namespace penstock::lookup
