#include "evm/cache/entry_finder.h"

#include <algorithm>
#include <set>

#include "evm/chain/headers.h"

namespace penstock::evm {
namespace {

// Other processes add entries meanwhile.
constexpr std::chrono::seconds kListingLasts{10};
// A list that has been edited often leaves thousands of scopes. Past this, only its own count.
constexpr std::size_t kMostBytesReadInVain = std::size_t{16} << 20U;

}  // namespace

void EntryFinder::list_from(std::int64_t first) {
  if (!listed_at_ || Clock::now() - *listed_at_ > kListingLasts) {
    keys_.clear();
    for (const auto& section : sections_) keys_.append_range(cache_.list(section));
    std::ranges::sort(keys_, {}, [](const CacheKey& key) {
      return std::pair(key.blocks.first, -key.blocks.last);
    });
    listed_at_ = Clock::now();
  }
  std::erase_if(keys_, [&](const CacheKey& key) {
    if (key.blocks.last < first) useful_through_.erase(key.path());
    return key.blocks.last < first;
  });
}

std::int64_t EntryFinder::useful_through(const CacheKey& key) {
  if (key.subject != subject_ && bytes_read_in_vain_ > kMostBytesReadInVain) return -1;
  const auto [known, is_new] = useful_through_.try_emplace(key.path(), -1);
  if (!is_new) return known->second;
  const auto head = cache_.read(key, ChainCache::Part::kHead);
  if (!head) listed_at_.reset();  // A longer one may have replaced it.
  const auto scope = head.and_then(Scope::unpack);
  if (scope && scope->contains(wanted_, key.blocks)) return known->second = key.blocks.last;
  bytes_read_in_vain_ += head ? head->size() : 0;
  return -1;
}

Result<std::optional<CacheHit>> EntryFinder::open(const CacheKey& key, BlockSpan blocks,
                                                  bool with_first_header) {
  auto body = cache_.read(key, ChainCache::Part::kBody);
  CacheHit hit{key, std::make_unique<std::string>(std::move(body).value_or(""))};
  hit.pieces = unpack_pieces(*hit.body).value_or(std::vector<Piece>());
  std::vector<Piece>& pieces = hit.pieces;
  if (pieces.empty() || pieces.back().last_block != key.blocks.last) {
    reject(key);
    listed_at_.reset();
    return std::nullopt;
  }
  const auto piece_with = [&](std::int64_t block) {
    return std::ranges::lower_bound(pieces, block, {}, &Piece::last_block);
  };
  pieces.erase(std::next(piece_with(blocks.last)), pieces.end());
  pieces.erase(pieces.begin(), piece_with(blocks.first));

  // The last hash vouches for all before it, unless the chain was reset while they were being read.
  std::set numbers{pieces.front().last_block, pieces.back().last_block, blocks.last};
  if (with_first_header) numbers.insert(blocks.first);
  auto headers = TRY(fetch_headers(node_, std::vector(std::from_range, numbers)));
  const auto stands = [&](const Piece& piece) {
    return std::ranges::find(*headers, piece.last_block, &BlockHeader::number)->hash ==
           piece.last_hash;
  };
  if (headers && stands(pieces.front()) && stands(pieces.back())) {
    std::erase_if(*headers, [&](const BlockHeader& one) { return one.number > blocks.last; });
    hit.headers = *std::move(headers);
    return hit;
  }
  const bool is_other_chain = headers && !stands(pieces.front());
  if (is_other_chain || pieces.size() == 1) {
    reject(key);
    // Another endpoint may still serve that chain.
    if (is_other_chain && key.endpoint == cache_digest(node_.endpoint().url())) cache_.remove(key);
  } else {
    // Its end was orphaned, or the node has not come that far.
    useful_through_[key.path()] = pieces[(3 * pieces.size() / 4) - 1].last_block;
  }
  return std::nullopt;
}

Result<std::optional<CacheHit>> EntryFinder::find(BlockSpan blocks, bool with_first_header) {
  for (;;) {
    list_from(blocks.first);
    // One for the very same scope has nothing to be sifted out.
    const CacheKey* best = nullptr;
    for (const CacheKey& key : keys_) {
      if (key.blocks.first > blocks.first) break;
      const bool is_better = best == nullptr || key.subject == subject_;
      if (is_better && useful_through(key) >= blocks.first) best = &key;
    }
    if (best == nullptr && listed_at_) return std::nullopt;
    if (best == nullptr) continue;
    const BlockSpan held{blocks.first, std::min(blocks.last, useful_through(*best))};
    if (held.size() <= 0) continue;
    if (auto hit = TRY(open(*best, held, with_first_header))) return hit;
  }
}

std::int64_t EntryFinder::end_of_gap(BlockSpan blocks) {
  for (const CacheKey& key : keys_) {
    if (key.blocks.first > blocks.last) break;
    if (key.blocks.first > blocks.first && useful_through(key) >= 0) return key.blocks.first - 1;
  }
  return blocks.last;
}

}  // namespace penstock::evm
