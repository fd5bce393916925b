#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "devnet/chain.h"

namespace penstock::devnet {

struct NodeSettings {
  std::int64_t chain_id = 31'337;
  std::int64_t finality_depth = 64;
  std::int64_t max_logs = 10'000;  // In one answer to eth_getLogs.
};

// Holds the current chain. Safe to use from any thread.
class Node {
 public:
  Node(std::shared_ptr<const Chain> chain, const NodeSettings& settings)
      : settings_(settings), chain_(std::move(chain)) {}

  const NodeSettings& settings() const { return settings_; }

  std::shared_ptr<const Chain> chain() const {
    const std::scoped_lock lock(mutex_);
    return chain_;
  }

  // Both return the new head.
  std::int64_t mine(std::int64_t blocks) {
    const std::scoped_lock lock(mutex_);
    chain_ = chain_->after_mining(blocks);
    return chain_->head();
  }

  Result<std::int64_t> reorg(std::int64_t depth) {
    const std::scoped_lock lock(mutex_);
    chain_ = TRY(chain_->after_reorg(depth));
    return chain_->head();
  }

 private:
  NodeSettings settings_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Chain> chain_;
};

}  // namespace penstock::devnet
