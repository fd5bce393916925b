#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <optional>
#include <span>
#include <vector>

#include "base/error.h"
#include "evm/log_query.h"
#include "evm/log_table.h"
#include "evm/range_sizer.h"
#include "evm/rpc_client.h"

namespace penstock::evm {

// The logs of consecutive blocks that become rows, in order and checked against `headers`.
struct FetchedLogs {
  std::vector<EventLog> logs;
  std::vector<BlockHeader> headers;  // Ascending, and ending with the last block's.
  std::list<std::string> bodies;     // What `logs` points into.
};

// Fetches a table's logs in amounts that the provider accepts. Each call gives nothing if the node
// lacks a block, or is changing forks; asking again later is then the remedy.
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
    std::int64_t first = 0;
    std::int64_t last = 0;
    std::size_t header_count = 0;  // The calls for logs follow these.
    Exchange exchange;
  };

  Result<> request_ranges(std::int64_t first, std::int64_t last, bool with_first_header);
  // Learns from an answer that holds no logs. Success means: ask again at once, for fewer blocks.
  Result<> shrink_after(const Answer& answer, std::int64_t first, std::int64_t last);
  Result<std::optional<FetchedLogs>> accept(FetchedLogs fetched, std::int64_t first);
  void share_sizer();

  RpcClient* node_;
  const LogTable* table_;
  LogQuery query_;
  std::size_t likeness_;
  RangeSizer sizer_;  // A copy, because readers at different heights see different densities.
  std::deque<RangeRequest> ahead_;
  std::size_t window_ = 1;  // Grows with each success, so that a bad guess is not made many times.
};

}  // namespace penstock::evm
