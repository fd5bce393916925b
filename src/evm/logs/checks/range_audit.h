#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/error.h"
#include "evm/logs/checks/canaries.h"
#include "evm/logs/checks/log_sampler.h"
#include "evm/logs/fetched_logs.h"
#include "evm/logs/log_query.h"
#include "evm/rpc/rpc_client.h"

namespace penstock::evm {

// Decides whether to believe a node's logs for a range of blocks. There are three checks:
//
// - Blocks without wanted logs are sampled, which finds holes and pruning.
// - An answer is continued past its first and last logs, which finds caps, and backends that lag.
// - A range wider than any that is known to work is asked for again with logs known to be in it.
//   As a limit may begin at any time, wholly silent answers need such a test after them too.
//
// What is new or odd is always checked, and the rest as far as the endpoint's allowance goes.
class RangeAudit {
 public:
  // One call, and what its answer held.
  struct Tally {
    LogQuery::Part part;
    std::size_t logs = 0;
    std::int64_t first_block = -1;  // These two have a log.
    std::int64_t last_block = -1;
    std::size_t in_first_block = 0;
    std::size_t in_last_block = 0;

    static Tally of(const LogQuery::Part& part, std::span<const EventLog> logs);
  };

  struct Claim {
    BlockSpan range;
    std::vector<Tally> tallies;
    // From here to the range, earlier answers had no logs and no block has been sampled.
    std::int64_t unsampled_from = 0;
    std::int64_t goal = 0;               // The allowance has to last until this block.
    bool is_odd = false;                 // Something about the reply calls for a check.
    bool follows = false;                // The check of the range before it is not over.
    std::int64_t unread_when_asked = 0;  // The answers before this block had come by then.
  };

  struct Verdict {
    std::optional<std::int64_t> lacking;  // A block at or after which logs were left out.
    std::optional<std::int64_t> fitting;  // If the answer seems cut: how many blocks it held.
    bool is_too_wide = false;             // A narrower call gave what a call this wide left out.
    bool is_unsettled = false;            // A check failed for a passing cause.
    std::optional<ChainCursor> served;  // The newest block that the node was shown to have logs of.
  };

  // A call that must not find more than was found before.
  struct Repeat {
    LogQuery::Part part;
    std::size_t expected = 0;
    bool is_for_cap = false;
    std::int64_t fitting = 0;  // If it does find more.
  };

  struct Plan {
    std::vector<Repeat> repeats;
    std::vector<std::int64_t> probed;
    std::vector<std::int64_t> by_receipts;
    std::vector<std::int64_t> screened;
    std::vector<std::int64_t> looks;  // Read whole in turn, until the numbering is known.
    Cost budget;                      // What is left.
  };

  // A check whose first calls are on their way. Most need no others.
  struct Check {
    Claim claim;
    Plan plan;
    LogSampler::Screening screening;
    Exchange repeats;
    std::vector<std::int64_t> numbers;  // Of the headers that were asked for.
    Exchange headers;
    bool allows_next = false;  // The next range's check may begin while this one waits.

    bool samples() const { return !plan.probed.empty() || !plan.screened.empty(); }
  };

  // The arguments must outlive the audit.
  RangeAudit(RpcClient& node, const LogQuery& query, LogSampler& sampler)
      : node_(&node), query_(&query), sampler_(&sampler), canaries_(node) {}

  // `fetched` has the header of the range's last block. Checks end in the order in which they
  // began.
  Result<Check> begin(Claim claim, const FetchedLogs& fetched);
  Result<Verdict> finish(Check& check, const FetchedLogs& fetched);

  // Tests the width of the silent answers that have passed, unless a later answer has vouched for
  // those up to block `through`.
  Result<Verdict> confirm_silence(std::int64_t through);
  std::int64_t unconfirmed_width() const { return silence_ ? silence_->width : 0; }
  void forget_silence() { silence_.reset(); }

 private:
  // Answers without a log, after which no call as wide has found one.
  struct Silence {
    BlockSpan blocks;
    std::int64_t width = 0;  // Of the widest call.
    std::int64_t last_silent = 0;
  };

  Result<bool> is_too_wide(const Claim& claim);
  void note_silence(const Claim& claim, std::int64_t tested_width);
  Result<> finish_canaries(Canaries::Request asked, BlockSpan audited, Verdict& verdict);
  void plan_repeats(const Claim& claim, const TrackRecord& record, Plan& plan) const;
  void plan_probes(const Claim& claim, const FetchedLogs& fetched, const TrackRecord& record,
                   Plan& plan);
  void plan_receipts(const Claim& claim, const FetchedLogs& fetched, Plan& plan);
  // `known` are headers that need not be asked for.
  Result<> sample(Plan& plan, const FetchedLogs& fetched, std::span<const BlockHeader> known,
                  Verdict& verdict);
  Result<Verdict> finish_samples(Check& check, const FetchedLogs& fetched);
  // The range is silent, the chain is quiet, and no log is known on it.
  bool needs_search(const FetchedLogs& fetched) const;
  // False if the node refuses.
  Result<bool> search(const Claim& claim, const FetchedLogs& fetched, Verdict& verdict);
  Result<> repeat_in_pieces(const Claim& claim, Verdict& verdict);
  Result<Exchange> ask_again(std::span<const Repeat> repeats);
  Result<> finish_repeats(std::span<const Repeat> repeats, Exchange asked, Verdict& verdict);

  RpcClient* node_;
  const LogQuery* query_;
  LogSampler* sampler_;
  Canaries canaries_;
  std::optional<Silence> silence_;
  std::optional<std::int64_t> usual_gap_;  // Between blocks with logs, in the last range with many.
  unsigned ranges_ = 0;
  bool has_scanned_ = false;
  bool is_search_refused_ = false;
};

}  // namespace penstock::evm
