#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/error.h"
#include "evm/datasets/log_table.h"
#include "evm/keccak.h"
#include "evm/logs/checks/log_sampler.h"
#include "evm/logs/checks/whole_blocks.h"
#include "evm/logs/fetched_logs.h"
#include "evm/logs/log_sizer.h"
#include "evm/logs/range_reader.h"
#include "evm/logs/recent_reader.h"
#include "evm/rpc/rpc_client.h"

namespace penstock::evm {

// Fetches the logs that become a table's rows: by eth_getLogs, and from receipts where that fails,
// cannot be believed or is not enough. Each call gives nothing if the node lacks a block, is
// changing forks or contradicts itself; asking again later is then the remedy.
class LogFetcher {
 public:
  LogFetcher(RpcClient& node, const LogTable& table, const Keccak& keccak);
  LogFetcher(const LogFetcher&) = delete;
  LogFetcher& operator=(const LogFetcher&) = delete;

  // By number, for blocks that should not change: reads from `first`, as far towards `last` as fits
  // one reply, and fetches further ranges ahead. Timestamps may be missing. With
  // `with_first_header`, the headers begin with the first block's.
  Result<std::optional<FetchedLogs>> next_range(std::int64_t first, std::int64_t last,
                                                bool with_first_header);

  // How many blocks to pass to by_hash.
  std::int64_t blocks_at_once() const;
  // See DatasetFetcher::expect.
  Result<> expect(std::span<const BlockHeader> announced);
  // For consecutive blocks on the way to `last`, near `head`. May read only the first few.
  Result<std::optional<FetchedLogs>> by_hash(std::vector<BlockHeader> headers, std::int64_t last,
                                             std::int64_t head);

 private:
  using Fetched = Result<std::optional<FetchedLogs>>;

  bool needs_receipts(std::int64_t block) const;
  // Both may read only the first few blocks.
  Fetched from_receipts(BlockSpan blocks);
  Fetched from_receipts(std::vector<BlockHeader> headers);
  // Adds what eth_getLogs has for the first few of the headers, and drops the others.
  Result<bool> add_answered_logs(FetchedLogs& fetched);
  // Reads from receipts the one block for which eth_getLogs gave `failure`.
  Fetched rescue(const BlockHeader& block, const Answer& failure);
  // Replaces the logs of `blocks`, which ascend, by those of the whole blocks. If only the first
  // few can be had, `fetched` ends with those. `is_answer` says that none should have been missing.
  Fetched make_whole(FetchedLogs fetched, std::span<const BlockHeader> blocks, Rigour rigour,
                     bool is_answer);
  Result<> sort_out_whole(const BlockHeader& block, std::span<const EventLog> answered,
                          std::vector<EventLog>& logs);
  Fetched renumbered(FetchedLogs fetched, std::span<const BlockHeader> whole);
  Fetched with_rows(Fetched fetched) const;

  RpcClient* node_;
  const LogTable* table_;
  LogSizer sizer_;
  WholeBlockFetcher whole_;
  LogSampler sampler_;
  RangeReader ranges_;
  RecentReader recent_;
};

}  // namespace penstock::evm
