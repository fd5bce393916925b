#include "state/address.h"

#include <fmt/format.h>
#include <xxhash.h>

namespace penstock::state {

std::filesystem::path Address::path() const {
  std::filesystem::path file(name);
  if (shard.empty()) return file;
  const std::string folder = fmt::format("{:016x}", XXH3_64bits(shard.data(), shard.size()));
  return file.parent_path() / folder / file.filename();
}

}  // namespace penstock::state
