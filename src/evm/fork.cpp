#include "evm/fork.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/duration.h"
#include "evm/networks.h"

namespace penstock::evm {
namespace {

constexpr int kRestartChecks = 4;
constexpr std::string_view kStartOver =
    "to start over, empty the sinks' tables and use `penstock run --clear-state`";

Result<std::optional<BlockHeader>> fetch_header(RpcClient& node, Call call, std::int64_t number) {
  const Reply reply = TRY(node.call({std::move(call)}));
  return node.header_in(reply.answers.front(), number);
}

Result<std::optional<std::string>> parent_of(Chain& chain, RpcClient& node,
                                             const ChainCursor& block) {
  if (auto known = chain.ancestry().hash_at(block.block - 1, block.block, block.hash)) return known;
  const Reply reply = TRY(node.call({header_by_hash(block.hash)}));
  // Nodes word "I dropped that orphan" in many ways, and doing without it is always safe.
  const auto* header = std::get_if<BlockHeader>(&reply.answers.front());
  if (header == nullptr || header->hash != block.hash) return std::nullopt;
  chain.ancestry().remember(*header);
  return header->parent_hash;
}

// For a node that has no trace of the cursor's block. A real one is taken to be syncing; a
// development chain that stays so has been restarted.
Result<std::optional<ChainCursor>> wait_or_report_restart(Chain& chain, RpcClient& node,
                                                          const ChainCursor& cursor,
                                                          const BlockHeader& head) {
  if (!is_development_chain(node.endpoint().facts().chain_id.value_or(0))) return std::nullopt;
  const auto pause = std::min(chain.options().poll_interval, std::chrono::milliseconds(250));
  for (int check = 0; check < kRestartChecks; ++check) {
    if (!sleep_for(pause, node.stop())) return stopped();
    if (TRY(fetch_header(node, header_by_number(cursor.block), cursor.block))) return std::nullopt;
  }
  return fail(fmt::format("the development chain at {} is at block {}, but this pipeline has read "
                          "through block {}: the chain was restarted",
                          node.endpoint().url().origin(), head.number, cursor.block),
              std::string(kStartOver));
}

Result<std::optional<ChainCursor>> fall_back_to_final(RpcClient& node, std::int64_t final_block) {
  if (final_block < 0) return ChainCursor{};
  const auto header = TRY(fetch_header(node, header_by_number(final_block), final_block));
  if (!header) return std::nullopt;
  return ChainCursor{final_block, final_block, header->hash};
}

}  // namespace

Result<std::optional<ChainCursor>> find_surviving(Chain& chain, RpcClient& node,
                                                  const ChainCursor& cursor,
                                                  const BlockHeader& head) {
  if (cursor.hash.empty() ||
      chain.ancestry().hash_at(cursor.block, head.number, head.hash) == cursor.hash) {
    return cursor;
  }
  if (head.number < cursor.final_block) return wait_or_report_restart(chain, node, cursor, head);

  bool forked = false;
  for (ChainCursor ours = cursor;; --ours.block) {
    if (ours.block <= head.number) {
      const auto theirs = TRY(fetch_header(node, header_by_number(ours.block), ours.block));
      if (!theirs) return std::nullopt;
      if (theirs->hash == ours.hash) {
        if (forked || ours.block == cursor.block) return ours;
        return std::nullopt;
      }
      if (ours.block <= cursor.final_block) {
        return fail(
            fmt::format("block {} was final with hash {}, but {} now has {} (read through block "
                        "{}; the node is at {}): the chain was restarted, or forked below finality",
                        ours.block, ours.hash, node.endpoint().url().origin(), theirs->hash,
                        cursor.block, head.number),
            fmt::format("check that the endpoint serves the same chain; {}", kStartOver));
      }
      forked = true;
    }
    if (ours.block == 0) return ChainCursor{};
    auto parent = TRY(parent_of(chain, node, ours));
    if (!parent) {
      return forked ? fall_back_to_final(node, cursor.final_block)
                    : wait_or_report_restart(chain, node, cursor, head);
    }
    ours.hash = *std::move(parent);
  }
}

std::unexpected<Error> node_is_behind(const RpcClient& node, std::int64_t head,
                                      std::int64_t wanted) {
  return fail_for_now(
      fmt::format("{} lags: it does not serve block {} yet (it reports its head as {})",
                  node.endpoint().url().origin(), wanted, head));
}

}  // namespace penstock::evm
