#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/error.h"
#include "evm/block.h"
#include "evm/log_query.h"
#include "evm/rpc_client.h"

namespace penstock::evm {

// Looks for what headers can show to be wrong with a node's logs. Blocks that stay wrong become the
// endpoint's LogMemory::distrusted, to be read from receipts.
class LogAudit {
 public:
  explicit LogAudit(RpcClient& node) : node_(&node) {}

  // Whether to believe the ordered `logs` as the answer to `query` for the blocks from `first` to
  // the last of `held`. May fetch a few more headers.
  Result<bool> passes(const LogQuery& query, std::span<const EventLog> logs, std::int64_t first,
                      std::span<const BlockHeader> held);
  // Logs from receipts are the last word, and so show what is normal on this chain.
  void learn_from_receipts(std::span<const EventLog> logs, std::span<const BlockHeader> headers);
  // Notes that the node's logs for `block` are wrong, and perhaps those for all of `around`.
  void doubt(std::int64_t block, BlockSpan around);
  void doubt(std::int64_t block) { doubt(block, {block, block}); }

 private:
  // Blocks in `gaps` whose headers are worth a call.
  std::vector<std::int64_t> witnesses(std::vector<BlockSpan> gaps, BlockSpan range);

  RpcClient* node_;
  bool was_busy_ = false;  // Most blocks of the last range that passed had logs.
};

}  // namespace penstock::evm
