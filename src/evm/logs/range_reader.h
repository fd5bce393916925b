#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>

#include "base/error.h"
#include "evm/logs/checks/log_sampler.h"
#include "evm/logs/checks/range_audit.h"
#include "evm/logs/fetched_logs.h"
#include "evm/logs/log_sizer.h"
#include "evm/rpc/rpc_client.h"

namespace penstock::evm {

// Reads logs by ranges of blocks, several ahead, and gives out only what has passed the audit.
//
// Silence at the end of a range is held back until a later block is shown to have logs, or many
// more ranges have passed. A hole that is found is thus read again from before its beginning. A
// range that fails is asked for in narrower ones, and a narrow one that keeps failing becomes
// distrusted. The audits of several ranges overlap, so that they add about one round trip in all.
class RangeReader {
 public:
  using Fetched = Result<std::optional<FetchedLogs>>;
  // Reads in another way the one block for which eth_getLogs gave a failure.
  using Rescue = std::function<Fetched(std::int64_t block, const Answer& failure)>;

  // The first three must outlive the reader.
  RangeReader(RpcClient& node, LogSizer& sizer, LogSampler& sampler, Rescue rescue)
      : node_(&node),
        sizer_(&sizer),
        audit_(node, sizer.query(), sampler),
        rescue_(std::move(rescue)) {}

  // As LogFetcher::next_range, but stops short of distrusted blocks, and so gives nothing at one.
  Fetched next(std::int64_t first, std::int64_t last, bool with_first_header);

 private:
  struct Request {
    BlockSpan blocks;
    std::size_t header_count = 0;  // The calls for logs follow these.
    Exchange exchange;
    std::int64_t first_unread = 0;       // When it was sent.
    std::optional<Result<Reply>> reply;  // A failure waits here for the audits before it.
  };

  struct Audited {
    FetchedLogs fetched;
    RangeAudit::Check check;
    std::size_t bytes = 0;
    bool had_null = false;
  };

  enum class Outcome : std::uint8_t { kPassed, kAskAgain, kNotYet };

  void start_over(std::int64_t first);
  void drop_requests();
  Result<> request_ranges(std::int64_t last, bool with_first_header);
  bool may_begin_another_audit() const;
  // kPassed if the range's audit has begun.
  Result<Outcome> examine(const Request& request, Reply reply, std::int64_t last, bool had_null);
  // Ends the oldest audit. If the range passes, `through` says how far `fetched` can be given out.
  Result<Outcome> conclude(std::int64_t last, FetchedLogs& fetched);
  Outcome reject(BlockSpan range, const RangeAudit::Verdict& verdict);
  void hold_silence(FetchedLogs& fetched, std::optional<ChainCursor> served, bool is_end);
  // Gives nothing, and starts over, if silence within `fetched` is not confirmed.
  Fetched give_out(FetchedLogs fetched);
  Fetched give_out_held();
  Fetched avoid_skipped_ends(BlockSpan range, bool with_first_header);

  RpcClient* node_;
  LogSizer* sizer_;
  RangeAudit audit_;
  Rescue rescue_;
  std::deque<Request> ahead_;
  std::deque<Audited> audited_;  // Read, but not yet believed.
  std::size_t window_ = 1;  // Grows with each success, so that a bad guess is not made many times.
  std::int64_t first_held_ = -1;  // The first block that has not been given out.
  std::int64_t first_unsampled_ = -1;
  std::int64_t first_unread_ = -1;
  std::deque<BlockHeader> held_;  // The last block of each range that is held, wholly or in part.
  std::size_t most_held_ = 0;
  std::optional<BlockHeader> first_header_;  // If it was asked for and is held.
};

}  // namespace penstock::evm
