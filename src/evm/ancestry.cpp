#include "evm/ancestry.h"

namespace penstock::evm {

void Ancestry::remember(const BlockHeader& header) {
  const std::scoped_lock lock(mutex_);
  parents_.try_emplace({header.number, header.hash}, header.parent_hash);
  if (parents_.size() > kMaxBlocks) parents_.erase(parents_.begin());
}

std::optional<std::string> Ancestry::hash_at(std::int64_t wanted, std::int64_t number,
                                             std::string hash) const {
  if (wanted > number) return std::nullopt;
  const std::scoped_lock lock(mutex_);
  std::pair block(number, std::move(hash));
  for (; block.first > wanted; --block.first) {
    const auto found = parents_.find(block);
    if (found == parents_.end()) return std::nullopt;
    block.second = found->second;
  }
  return std::move(block.second);
}

}  // namespace penstock::evm
