#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "evm/logs/bloom.h"
#include "evm/logs/checks/whole_blocks.h"
#include "evm/logs/log_query.h"
#include "evm/rpc/rpc_client.h"
#include "evm/rpc/track_record.h"

namespace penstock::evm {

// Tests what a node answered against single blocks.
//
// A narrow filter seldom has a log in a block that is picked at random, so it cannot show whether
// the node has the block's logs at all. A probe, with a filter that nearly every block passes, can.
// If the probe finds nothing where the bloom says it should, the receipts decide.
class LogSampler {
 public:
  struct Finding {
    std::optional<std::int64_t> lacking;  // A block of which logs were left out, or cannot be had.
    std::optional<ChainCursor> served;    // The newest block for which a probe found logs.
    std::vector<std::int64_t> unclear;
  };

  // Calls that are on their way.
  struct Screening {
    std::vector<std::int64_t> blocks;
    LogFilter filter;
    Cost estimate;  // Spent already.
    Exchange exchange;
  };

  // `query` and `whole` must outlive the sampler. The query may be replaced by one of the same
  // filters.
  LogSampler(RpcClient& node, const LogQuery& query, WholeBlockFetcher& whole, Keccak keccak);

  // Whether the block's bloom allows a wanted log.
  bool may_match(const BlockHeader& block);
  static Cost cost_of_header(const BlockHeader& like);
  Cost cost_of_probe(const BlockHeader& like) const;  // With its header.
  // Empty if too many blocks would need a probe after it.
  std::optional<Cost> cost_of_screening(const BlockHeader& like) const;
  Cost cost_of_receipts(const BlockHeader& like) const;

  Result<Screening> begin_screening(std::vector<std::int64_t> blocks, const BlockHeader& like);
  // For a read_receipts that may follow.
  Result<> request_receipts(const EventLog& of_block);

  // All three compare the ordered `answered` logs with the blocks, spend the endpoint's allowance,
  // and mark it as caught if it left logs out. The first needs no headers, and so costs half where
  // blocks are busy; those for which it gets no logs are unclear, and need a probe.
  Result<Finding> screen(Screening screening, std::span<const EventLog> answered);
  Result<Finding> probe(std::span<const BlockHeader> blocks, std::span<const EventLog> answered,
                        AskBy by);
  Result<Finding> read_receipts(std::span<const BlockHeader> blocks,
                                std::span<const EventLog> answered);
  // The same for a chain so quiet that all logs of many blocks are few.
  Result<Finding> search(std::span<const BlockSpan> spans, std::span<const EventLog> answered);
  // The same for one block whose logs are at hand. False if the answer lacks some.
  bool agrees(const BlockHeader& block, std::span<const EventLog> answered,
              std::span<const EventLog> whole);

 private:
  const LogFilter& probe_for(const BlockHeader& block) const;
  bool lacks_wanted(std::span<const EventLog> answered, std::span<const EventLog> found) const;
  // For a block that a probe with `filter` found empty, if one is given.
  Result<bool> passes_by_receipts(const BlockHeader& block, std::span<const EventLog> answered,
                                  const LogFilter* filter, bool was_refused = false);
  Result<bool> serves(const EventLog& log);
  Result<Reply> ask(std::vector<Call> calls, std::size_t max_bytes = kMaxBlockReplyBytes);
  void note_served(std::span<const EventLog> logs, Finding& finding);
  void choose_contract(std::span<const EventLog> logs);
  void caught(bool is_hole);

  RpcClient* node_;
  const LogQuery* query_;
  WholeBlockFetcher* whole_;
  Keccak keccak_;
  std::optional<BloomTest> wanted_;  // Made at the first use, which a long list makes dear.
  // Any log of the wanted events. It costs less than all logs, and goes through the node's index.
  LogFilter by_event_;
  std::optional<BloomTest> has_event_;    // Empty if no event is named, or those have proved rare.
  std::optional<LogFilter> by_contract_;  // One that seems to have a few logs in every block.
  std::set<std::string> busy_contracts_;  // Those of the last large block probed.
  LogFilter screening_;                   // The last one used,
  std::set<std::int64_t> silent_;         // and the blocks for which it got no logs.
  bool needs_contract_ = false;  // The node has refused a probe, and then answered for a contract.
  double unclear_share_ = 0;     // Of the blocks screened lately.
  double probe_bytes_ = 0;       // For each transaction, as last seen.
  double receipt_bytes_ = 0;
};

}  // namespace penstock::evm
