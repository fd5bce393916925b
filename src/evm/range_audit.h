#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/error.h"
#include "evm/fetched_logs.h"
#include "evm/log_query.h"
#include "evm/log_sampler.h"
#include "evm/rpc_client.h"

namespace penstock::evm {

// Decides whether to believe a node's logs for a range of blocks. There are three checks:
//
// - Blocks without wanted logs are sampled, which finds holes and pruning.
// - An answer is continued from its last log, which finds caps, and backends that lag.
// - A range wider than any that is known to work is asked for again with a log known to be in it.
//
// What is new or odd is always checked, and the rest as far as the endpoint's allowance goes.
class RangeAudit {
 public:
  // One call, and what its answer held.
  struct Tally {
    LogQuery::Part part;
    std::size_t logs = 0;
    std::int64_t last_block = -1;  // That has a log.
    std::size_t in_last_block = 0;

    static Tally of(const LogQuery::Part& part, std::span<const EventLog> logs);
  };

  struct Claim {
    BlockSpan range;
    std::vector<Tally> tallies;
    // From here to the range, earlier answers had no logs and no block has been sampled.
    std::int64_t unsampled_from = 0;
    std::int64_t goal = 0;  // The allowance has to last until this block.
    bool is_odd = false;    // Something about the reply calls for a check.
  };

  struct Verdict {
    std::optional<std::int64_t> lacking;  // A block at or after which logs were left out.
    bool is_cut = false;                  // It seems to be for the size of the answer.
    bool is_unsettled = false;            // A check failed for a passing cause.
    bool was_sampled = false;
    std::optional<ChainCursor> served;  // The newest block that the node was shown to have logs of.
  };

  // The arguments must outlive the audit.
  RangeAudit(RpcClient& node, const LogQuery& query, LogSampler& sampler)
      : node_(&node), query_(&query), sampler_(&sampler) {}

  // `fetched` has the header of the range's last block.
  Result<Verdict> check(const Claim& claim, const FetchedLogs& fetched);

 private:
  // A call that must not find more than was found before.
  struct Repeat {
    LogQuery::Part part;
    std::size_t expected = 0;
    bool is_for_cap = false;
  };

  struct Plan {
    std::vector<Repeat> repeats;
    std::vector<std::int64_t> probed;
    std::vector<std::int64_t> by_receipts;
    std::vector<std::int64_t> screened;
    std::vector<std::int64_t> looks;  // Read whole in turn, until the numbering is known.
    Cost budget;                      // What is left.
  };

  void plan_repeats(const Claim& claim, const TrackRecord& record, Plan& plan) const;
  void plan_probes(const Claim& claim, const FetchedLogs& fetched, const TrackRecord& record,
                   Plan& plan);
  void plan_receipts(const Claim& claim, const FetchedLogs& fetched, Plan& plan);
  Result<Verdict> sample(Plan& plan, const FetchedLogs& fetched);
  // The canary's call for a range this wide, if it has one that is not too dear.
  std::optional<LogQuery::Part> canary_call(const Claim& claim, std::int64_t width) const;
  void repeat_in_pieces(const Claim& claim, Plan& plan) const;
  Result<> ask_again(const Claim& claim, std::int64_t unproven_width, Plan& plan, Verdict& verdict);
  Result<> hear_canary(Exchange asked, const LogQuery::Part& part, const Claim& claim,
                       Verdict& verdict);

  RpcClient* node_;
  const LogQuery* query_;
  LogSampler* sampler_;
  std::optional<std::int64_t> usual_gap_;  // Between blocks with logs, in the last range with many.
  double canary_bytes_ = 0;                // For each block of the last canary's range.
  unsigned ranges_ = 0;
};

}  // namespace penstock::evm
