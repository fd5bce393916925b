#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "evm/cache/chain_cache.h"
#include "evm/cache/pieces.h"
#include "evm/cache/scope.h"
#include "evm/rpc/rpc_client.h"

namespace penstock::evm {

// Some blocks of an entry, which the node has just shown to be on its chain.
struct CacheHit {
  CacheKey key;
  std::unique_ptr<std::string> body;
  std::vector<Piece> pieces;  // They point into it. The outer ones may reach past the blocks.
  // Ascending. The last is that of the last block, and the first that of the first if asked for.
  std::vector<BlockHeader> headers;
};

// Finds the entries that have all that one reader wants.
//
// Neither a chain's id nor its genesis says which blocks it has: a development chain starts over
// under both. So an entry counts only once the node has given the hashes that it ends with.
class EntryFinder {
 public:
  // `subject` is the digest of `wanted`.
  EntryFinder(ChainCache& cache, RpcClient& node, std::vector<std::filesystem::path> sections,
              Scope wanted, std::uint64_t subject)
      : cache_(cache),
        node_(node),
        sections_(std::move(sections)),
        wanted_(std::move(wanted)),
        subject_(subject) {}

  // From the first of the blocks, as far as one entry goes.
  Result<std::optional<CacheHit>> find(BlockSpan blocks, bool with_first_header);
  // After a miss: how far the node must be asked before another entry begins.
  std::int64_t end_of_gap(BlockSpan blocks);
  void reject(const CacheKey& key) { useful_through_[key.path()] = -1; }

 private:
  using Clock = std::chrono::steady_clock;

  void list_from(std::int64_t first);
  std::int64_t useful_through(const CacheKey& key);
  // Without a hit, the entry is useful for fewer blocks than before.
  Result<std::optional<CacheHit>> open(const CacheKey& key, BlockSpan blocks,
                                       bool with_first_header);

  ChainCache& cache_;
  RpcClient& node_;
  std::vector<std::filesystem::path> sections_;
  Scope wanted_;
  std::uint64_t subject_;
  std::vector<CacheKey> keys_;  // By their first blocks.
  std::optional<Clock::time_point> listed_at_;
  std::map<std::string, std::int64_t> useful_through_;  // By path, for those looked at.
  std::size_t bytes_read_in_vain_ = 0;
};

}  // namespace penstock::evm
