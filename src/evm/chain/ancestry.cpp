#include "evm/chain/ancestry.h"

#include <ranges>

namespace penstock::evm {

void Ancestry::remember(const BlockHeader& header) {
  const std::scoped_lock lock(mutex_);
  parents_.insert_or_assign({header.number, header.hash}, Entry{header.parent_hash, Clock::now()});
  if (parents_.size() > kMaxBlocks) parents_.erase(parents_.begin());
}

bool Ancestry::descend(Block& block, std::int64_t wanted) const {
  for (; block.first > wanted; --block.first) {
    const auto found = parents_.find(block);
    if (found == parents_.end()) return false;
    block.second = found->second.parent_hash;
  }
  return block.first == wanted;
}

std::optional<std::string> Ancestry::hash_at(std::int64_t wanted, std::int64_t number,
                                             std::string hash) const {
  const std::scoped_lock lock(mutex_);
  Block block(number, std::move(hash));
  if (!descend(block, wanted)) return std::nullopt;
  return std::move(block.second);
}

bool Ancestry::all_lead_to(const BlockHeader& head, Clock::time_point since) const {
  const std::scoped_lock lock(mutex_);
  Block ancestor(head.number, head.hash);
  for (const auto& [block, entry] : std::views::reverse(parents_)) {
    if (entry.seen_at < since) continue;
    if (!descend(ancestor, block.first) || ancestor != block) return false;
  }
  return true;
}

}  // namespace penstock::evm
