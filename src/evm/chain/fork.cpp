#include "evm/chain/fork.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/duration.h"
#include "evm/chain/headers.h"
#include "evm/chain/networks.h"

namespace penstock::evm {
namespace {

constexpr int kRestartChecks = 4;
constexpr std::string_view kStartOver =
    "to start over, empty the sinks' tables and use `penstock run --clear-state`";

// Further behind its own head than this, a node that lacks a block is not merely late.
constexpr std::int64_t kMostBlocksLate = 1024;

// Nodes word "I dropped that orphan" in many ways, and doing without it is always safe.
Result<std::optional<BlockHeader>> find_block(RpcClient& node, const std::string& hash) {
  const Reply reply = TRY(node.call({header_by_hash(hash)}));
  const auto* header = std::get_if<BlockHeader>(&reply.answers.front());
  if (header == nullptr || header->hash != hash) return std::nullopt;
  return *header;
}

Result<std::optional<std::string>> parent_of(Chain& chain, RpcClient& node, std::int64_t block,
                                             const std::string& hash) {
  if (auto known = chain.ancestry().hash_at(block - 1, block, hash)) return known;
  const auto header = TRY(find_block(node, hash));
  if (!header) return std::nullopt;
  chain.ancestry().remember(*header);
  return header->number < block ? hash : header->parent_hash;  // The height may be a skipped one.
}

// A real node that is short of the cursor is taken to be syncing. A development chain that has no
// trace of its block, and stays so, has been reverted or restarted.
Result<bool> has_gone_back(Chain& chain, RpcClient& node, const ChainCursor& cursor) {
  if (!is_development_chain(node.endpoint().facts().chain_id.value_or(0))) return false;
  if (TRY(find_block(node, cursor.hash))) return false;
  const auto pause = std::min(chain.options().poll_interval, std::chrono::milliseconds(250));
  for (int check = 0; check < kRestartChecks; ++check) {
    if (!sleep_for(pause, node.stop())) return stopped();
    if (TRY(fetch_header(node, cursor.block))) return false;
  }
  return true;
}

Result<std::optional<ChainCursor>> fall_back_to_final(RpcClient& node, std::int64_t final_block) {
  if (final_block < 0) return ChainCursor{};
  const auto header = TRY(fetch_header(node, final_block));
  if (!header) return std::nullopt;
  return ChainCursor{final_block, final_block, header->hash};
}

std::unexpected<Error> chain_was_replaced(const RpcClient& node, const ChainCursor& cursor,
                                          std::int64_t block, const BlockHeader& head) {
  return fail(
      fmt::format("block {} was final, but {} now has another there (read through block {}; "
                  "the node is at {}): the chain was replaced, or forked below finality",
                  block, node.endpoint().url().origin(), cursor.block, head.number),
      fmt::format("check that the endpoint serves the same chain; {}", kStartOver));
}

}  // namespace

Result<std::optional<ChainCursor>> find_surviving(Chain& chain, RpcClient& node,
                                                  const ChainCursor& cursor,
                                                  const BlockHeader& head) {
  if (cursor.hash.empty() ||
      chain.ancestry().hash_at(cursor.block, head.number, head.hash) == cursor.hash) {
    return cursor;
  }
  if (head.number < cursor.final_block) {
    if (!TRY(has_gone_back(chain, node, cursor))) return std::nullopt;
    return fail(
        fmt::format("the development chain at {} is at block {}, but this pipeline has read "
                    "through block {}, and block {} was final: the chain was restarted",
                    node.endpoint().url().origin(), head.number, cursor.block, cursor.final_block),
        std::string(kStartOver));
  }

  bool forked = false;
  std::optional<std::string> hash = cursor.hash;  // Of `ours`, until only the trail knows it.
  for (auto ours = Trail::Mark::of(cursor.block, cursor.hash);;) {
    if (ours.block <= head.number) {
      const auto theirs = TRY(fetch_header(node, ours.block));
      if (!theirs) return std::nullopt;
      if (Trail::Mark::of(ours.block, theirs->hash) == ours) {
        if (ours.block == cursor.block) return cursor;
        if (!forked && !TRY(has_gone_back(chain, node, cursor))) return std::nullopt;
        if (ours.block < cursor.final_block) return fall_back_to_final(node, cursor.final_block);
        return ChainCursor{ours.block, cursor.final_block, theirs->hash,
                           cursor.trail.behind(ours.block, cursor.final_block)};
      }
      if (ours.block <= cursor.final_block)
        return chain_was_replaced(node, cursor, ours.block, head);
      forked = true;
    }
    if (ours.block == 0) return ChainCursor{};
    const auto earlier = cursor.trail.last_before(ours.block);
    if (earlier && earlier->block == ours.block - 1) hash.reset();
    if (hash) hash = TRY(parent_of(chain, node, ours.block, *hash));
    if (!hash && !earlier) {
      if (!forked) return std::nullopt;
      return fall_back_to_final(node, cursor.final_block);
    }
    ours = hash ? Trail::Mark::of(ours.block - 1, *hash) : *earlier;
  }
}

std::unexpected<Error> node_is_behind(RpcClient& node, std::int64_t head, std::int64_t wanted) {
  const std::string& origin = node.endpoint().url().origin();
  const bool is_old = head - wanted > kMostBlocksLate;
  auto error =
      fail_for_now(node.take_cause_of_wait(), "if this lasts, add or use another endpoint");
  if (error.error().message.empty() && is_old) {
    error = fail_for_now(
        fmt::format("{} is at block {}, but does not serve the blocks from {}: they may be pruned",
                    origin, head, wanted),
        "if this lasts, use an archive node or a later start_at");
  }
  // A stream can only wait for its blocks, while history can be given up.
  if (is_old && node.priority() == Priority::kBackground) {
    error.error().retry = Retry::kNever;
    error.error().kind = Error::Kind::kRefused;
  }
  if (!error.error().message.empty()) return error;
  return fail_for_now(fmt::format(
      "{} lags: it does not serve block {} yet (it reports its head as {})", origin, wanted, head));
}

}  // namespace penstock::evm
