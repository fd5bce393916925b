#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <optional>
#include <span>
#include <vector>

#include "base/error.h"
#include "evm/log_audit.h"
#include "evm/log_sizer.h"
#include "evm/log_table.h"
#include "evm/receipts.h"
#include "evm/rpc_client.h"

namespace penstock::evm {

// The logs of consecutive blocks that become rows, in order and checked against `headers`.
struct FetchedLogs {
  std::vector<EventLog> logs;
  std::vector<BlockHeader> headers;  // Ascending, and ending with the last block's.
  std::list<std::string> bodies;     // What `logs` points into.
};

// Fetches a table's logs in amounts that the provider accepts, and from receipts where eth_getLogs
// fails or cannot be believed. Each call gives nothing if the node lacks a block, is changing forks
// or contradicts itself; asking again later is then the remedy.
class LogFetcher {
 public:
  LogFetcher(RpcClient& node, const LogTable& table);

  // By number, for final blocks: reads from `first`, as far towards `last` as fits one reply, and
  // fetches further ranges ahead. Timestamps may be missing. With `with_first_header`, the headers
  // begin with the first block's.
  Result<std::optional<FetchedLogs>> next_range(std::int64_t first, std::int64_t last,
                                                bool with_first_header);

  // How many blocks to pass to by_hash.
  std::int64_t blocks_at_once() const;
  // By hash, which a node without the block cannot answer with silence. May read only the first
  // few.
  Result<std::optional<FetchedLogs>> by_hash(std::vector<BlockHeader> headers);

 private:
  struct RangeRequest {
    BlockSpan blocks;
    std::size_t header_count = 0;  // The calls for logs follow these.
    Exchange exchange;
  };

  enum class Remedy : std::uint8_t { kAskAgain, kUseReceipts };
  enum class Origin : std::uint8_t { kLogs, kReceipts };
  using Fetched = Result<std::optional<FetchedLogs>>;

  // The blocks that are to be read from receipts, if any filter applies to them.
  BlockSpan receipts_only() const;
  bool needs_receipts(std::int64_t block) const;
  Result<> request_ranges(std::int64_t first, std::int64_t last, bool with_first_header);
  Fetched accept_range(const RangeRequest& request, Reply reply);
  // Takes the leading blocks that were answered. The calls for block i begin at `starts[i]`.
  Fetched accept_blocks(std::vector<BlockHeader> headers, std::span<const std::size_t> starts,
                        Reply reply);
  // Learns from an answer that holds no logs.
  Result<Remedy> remedy_for(const Answer& answer, BlockSpan asked);
  // Reads from receipts the one block for which eth_getLogs gave `failure`.
  Fetched rescue(const BlockHeader& block, const Answer& failure);
  // Both may read only the first few blocks.
  Fetched from_receipts(BlockSpan blocks);
  Fetched from_receipts(std::vector<BlockHeader> headers);
  // Filters, orders and checks the logs of the blocks from `first` to the last header's.
  Fetched accept(FetchedLogs fetched, std::int64_t first, Origin origin);
  int count(LogMemory::Setback setback, std::int64_t block);

  RpcClient* node_;
  const LogTable* table_;
  LogSizer sizer_;
  LogAudit audit_;
  ReceiptFetcher receipts_;
  std::deque<RangeRequest> ahead_;
  std::size_t window_ = 1;  // Grows with each success, so that a bad guess is not made many times.
};

}  // namespace penstock::evm
