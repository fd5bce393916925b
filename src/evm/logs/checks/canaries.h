#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/error.h"
#include "evm/rpc/rpc_client.h"

namespace penstock::evm {

// Whether a log at this distance from an end of a range shows that the node read to that end.
inline bool is_near_end(std::int64_t distance, std::int64_t width) {
  return distance <= 1 + (width / 16);
}

// Keeps the rarest of one block's logs as a canary, if that block is the oldest or newest so far.
void choose_canary(Endpoint& endpoint, std::span<const EventLog> logs);

// Tests whether a node answers ranges of some width in full, by asking over such ranges for logs
// that it is known to have.
class Canaries {
 public:
  // Calls that are on their way.
  struct Request {
    std::vector<Canary> canaries;
    std::vector<BlockSpan> ranges;  // One for each.
    Exchange exchange;
  };

  struct Finding {
    std::optional<std::int64_t> lacking;  // A narrower call gave what a call this wide left out.
    bool is_unsettled = false;            // The test failed for a passing cause.
  };

  explicit Canaries(RpcClient& node) : node_(&node) {}

  bool has_any_through(std::int64_t block) const { return !known_through(block).empty(); }
  // `audited` is the range whose answer is in question. Empty if no canary is known that early, or
  // the test would cost too much.
  Result<std::optional<Request>> request(BlockSpan audited, std::int64_t width);
  Result<Finding> finish(Request asked, BlockSpan audited);

 private:
  std::vector<Canary> known_through(std::int64_t block) const;
  bool can_afford(std::int64_t width) const;
  Result<Finding> judge_missing(const Canary& canary, BlockSpan audited);
  Finding count_failure(BlockSpan audited);

  RpcClient* node_;
  double bytes_for_a_block_ = 0;  // Of the last canary's range.
};

}  // namespace penstock::evm
