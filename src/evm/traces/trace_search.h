#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "evm/logs/range_sizer.h"
#include "evm/rpc/rpc_client.h"
#include "evm/traces/full_block.h"

namespace penstock::evm {

// Finds, by trace_filter, the old blocks that have a frame from or to some accounts. Its frames
// themselves are of no use, since they do not show whether a parent has failed. For one thread.
//
// An empty answer is believed only beside one that finds a known transaction in the same range.
// So a range begins at the last block that was seen to have one.
class TraceSearch {
 public:
  struct Parties {
    std::set<std::string> senders;
    std::set<std::string> recipients;
  };

  TraceSearch(RpcClient& node, Parties parties) : node_(node), parties_(std::move(parties)) {}

  // For each block that is read, in order.
  void note(const FullBlock& block);

  // Searches from `first` towards `last`, unless that is done, cannot be, or would not pay.
  Result<> advance(std::int64_t first, std::int64_t last);
  const BlockSpan& searched() const { return searched_; }
  // The first block from `number` on that must be read. The last one searched always is.
  std::int64_t next_hit(std::int64_t number) const { return *hits_.lower_bound(number); }

 private:
  struct Canary {
    std::int64_t block = 0;
    std::string sender;
  };

  void pause(std::int64_t at);
  // Empty on success.
  Result<std::optional<Fault>> search(const Canary& canary, std::int64_t first, std::int64_t last);

  RpcClient& node_;
  Parties parties_;
  FullBlockParser parser_;
  RangeSizer sizer_ = RangeSizer().for_sparse_logs(true);
  std::optional<Canary> canary_;
  BlockSpan searched_;
  std::set<std::int64_t> hits_;
  std::int64_t paused_through_ = -1;
};

}  // namespace penstock::evm
