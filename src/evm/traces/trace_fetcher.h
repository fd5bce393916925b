#pragma once

#include <cstddef>
#include <list>
#include <span>
#include <string>

#include "evm/rpc/rpc_client.h"
#include "evm/traces/full_block.h"

namespace penstock::evm {

// For a reply while others are in flight, and for a block that is asked for alone.
inline constexpr std::size_t kMaxTraceReplyBytes = std::size_t{64} << 20U;
inline constexpr std::size_t kMaxBlockTraceBytes = std::size_t{512} << 20U;

// How many blocks to ask for next, if `count` of them have just taken `bytes`.
std::size_t next_step(std::size_t last_step, std::size_t count, std::size_t bytes,
                      std::size_t target_bytes);

// Gets blocks' traces by the method that has worked last, or else by the other. For one thread.
class TraceFetcher {
 public:
  TraceFetcher(RpcClient& node, TraceMethod preferred) : node_(node), preferred_(preferred) {}

  std::size_t blocks_at_once() const { return step_; }
  // callTracer has nothing to say of a block without transactions.
  bool has_traces(const FullBlock& block) const;

  // Gives the first few blocks their frames, which point into `bodies`, and returns how many. With
  // none, the node lacks the first or contradicts it: ask again later.
  Result<std::size_t> fetch(std::span<FullBlock* const> blocks, std::list<std::string>& bodies);

  // Fails if neither method works, unless that is down to this block.
  Result<> check(FullBlock block);

 private:
  TraceMethod method() const;
  Result<Exchange> start(TraceMethod method, std::span<FullBlock* const> blocks, std::size_t limit);
  Result<std::size_t> fetch_together(std::span<FullBlock* const> blocks,
                                     std::list<std::string>& bodies);
  // Empty if the block has its frames. Otherwise why not, by a method that the node has.
  Result<std::optional<Fault>> fetch_alone(FullBlock& block, std::list<std::string>& bodies,
                                           bool is_check);
  Result<std::optional<Fault>> try_method(TraceMethod method, FullBlock& block,
                                          std::list<std::string>& bodies);
  bool may_turn_from(TraceMethod method, const Fault& fault, std::int64_t block);
  void resize(std::size_t blocks, std::size_t bytes);

  RpcClient& node_;
  TraceMethod preferred_;
  std::size_t step_ = 1;
};

}  // namespace penstock::evm
