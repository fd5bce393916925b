#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <span>
#include <string>
#include <vector>

#include "evm/chain/block.h"

namespace penstock::evm {

// The wanted logs of consecutive blocks, in order and checked against `headers`.
struct FetchedLogs {
  std::vector<EventLog> logs;
  ChainCursor through;               // The last block's number and hash.
  std::vector<BlockHeader> headers;  // As in a BlockBatch.
  std::list<std::string> bodies;     // What `logs` points into.

  void end_with(const BlockHeader& header) {
    through = {.block = header.number, .hash = header.hash};
  }
};

// Drops all that comes after `block`.
void cut_after(FetchedLogs& fetched, const BlockHeader& block);

// Sorts by block and log index, and drops exact repeats.
void put_in_order(std::vector<EventLog>& logs);

// One block's, among ordered logs.
template <class Logs>
auto logs_in(Logs& logs, std::int64_t block) {
  return std::span(std::ranges::equal_range(logs, block, {}, &EventLog::block_number));
}

bool are_of_block(std::span<const EventLog> logs, const BlockHeader& block);

// Gives the header's timestamp to its block's logs, among ordered ones. False if they belong to
// another version of that block.
bool stamp_logs(std::span<EventLog> logs, const BlockHeader& header);

// Whether the block lists the transaction of one of its logs in another place than the log says. An
// index beyond the list, or a transaction outside it, is how some chains are.
bool has_misplaced_log(std::span<const EventLog> own, const BlockHeader& header);

// Merges two accounts of one block: each transaction's logs come from the one that has more of
// them.
void add_missing_logs(std::vector<EventLog>& logs, std::span<const EventLog> other);
// Whether `other` has more logs of some transaction than `logs`.
bool lacks_any_of(std::span<const EventLog> logs, std::span<const EventLog> other);

}  // namespace penstock::evm
