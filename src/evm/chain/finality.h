#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/error.h"
#include "evm/chain/block.h"
#include "evm/chain/head_watch.h"
#include "evm/rpc/rpc_client.h"

// Which blocks are final. The `finalized` tag is believed only within bounds, since on some nodes
// it is the head, and on others it stands still.
namespace penstock::evm {

inline constexpr std::int64_t kFewestUndoableBlocks = 48;
inline constexpr std::int64_t kDepthWithoutTag = 256;
// Blocks this near the head are read by hash even when final: behind a balancer, the node that
// serves the logs may not have them yet.
inline constexpr std::int64_t kNearHeadBlocks = 16;

// How far a chain has come.
struct Tips {
  BlockHeader head;
  std::int64_t final_block = -1;    // Nothing up to here is ever undone.
  std::int64_t settled_block = -1;  // Up to here a fork is unlikely enough to read by number.
  std::int64_t tagged_block = -1;   // What the node calls finalized, if that has a say.
  std::string tagged_hash;
  HeadPoll::Clock::time_point polled_at;
};

// A `depth` that is set decides alone.
Tips tips_of(HeadPoll poll, std::optional<std::int64_t> depth);

// The poll's aged blocks, brought up to date. Seldom costs a request.
Result<AgedBlocks> find_aged_blocks(RpcClient& node, const HeadPoll& poll);

}  // namespace penstock::evm
