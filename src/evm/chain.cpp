#include "evm/chain.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/text.h"
#include "evm/networks.h"

namespace penstock::evm {

Chain::Chain(ChainOptions options, std::shared_ptr<http::Transport> transport, Log log)
    : options_(std::move(options)), transport_(std::move(transport)), log_(std::move(log)) {
  for (const auto& url : options_.endpoints) endpoints_.emplace_back(url, options_.load);
}

std::size_t Chain::current_endpoint() {
  const std::scoped_lock lock(mutex_);
  return current_;
}

void Chain::leave_endpoint(std::size_t index) {
  const std::scoped_lock lock(mutex_);
  // Another reader may have met the same fault and moved on already.
  if (current_ == index) current_ = (index + 1) % endpoints_.size();
}

Result<> Chain::check_chain_id(RpcClient& node) {
  Endpoint& endpoint = node.endpoint();
  if (endpoint.facts().chain_id) return {};
  const Reply reply = TRY(node.call({chain_id_call()}));
  const auto* id = std::get_if<std::int64_t>(&reply.answers.front());
  if (id == nullptr) return node.error_for(reply.answers.front(), "its chain id");

  const std::string& origin = endpoint.url().origin();
  const auto expected = chain_id_of(options_.prefix);
  if (expected && *id != *expected && !is_development_chain(*id)) {
    return fail(fmt::format("{} serves chain id {}, but '{}' is chain id {}", origin, *id,
                            options_.prefix, *expected),
                fmt::format("correct PENSTOCK_RPC_{} or the prefix of dataset_name",
                            ascii_upper(options_.prefix)));
  }
  const std::scoped_lock lock(mutex_);
  if (chain_id_ && *chain_id_ != *id) {
    return fail(fmt::format("{} serves chain id {}, but an earlier endpoint serves {}", origin, *id,
                            *chain_id_),
                fmt::format("list only nodes of one chain in PENSTOCK_RPC_{}",
                            ascii_upper(options_.prefix)));
  }
  if (!chain_id_ && is_development_chain(*id)) {
    log_.info("{} is a development chain (id {}); reading it as '{}'", origin, *id,
              options_.prefix);
  }
  chain_id_ = *id;
  endpoint.learn([&](Endpoint::Facts& facts) { facts.chain_id = *id; });
  return {};
}

Result<Tips> Chain::read_tips(RpcClient& node, const Tips& before, bool with_finality) const {
  // Finality comes first, so that the head descends from it.
  std::vector<Call> calls;
  if (with_finality) calls.push_back(header_by_tag("finalized"));
  calls.push_back(header_by_tag("latest"));
  const Reply reply = TRY(node.call(std::move(calls)));
  const auto* head = std::get_if<BlockHeader>(&reply.answers.back());
  if (head == nullptr) return node.error_for(reply.answers.back(), "the latest block");

  Tips tips = before;
  tips.head = *head;
  if (!with_finality) return tips;
  if (const auto* finalized = std::get_if<BlockHeader>(&reply.answers.front())) {
    node.endpoint().learn([](Endpoint::Facts& facts) { facts.has_finalized_tag = true; });
    tips.final_block = finalized->number;
    tips.final_hash = finalized->hash;
  } else if (!node.endpoint().facts().has_finalized_tag) {
    tips.final_block = std::max<std::int64_t>(head->number - options_.finality_depth, -1);
  } else if (before.head.hash.empty()) {
    return node.error_for(reply.answers.front(), "the finalized block");
  }
  return tips;
}

}  // namespace penstock::evm
