#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include <arrow/type_fwd.h>

#include "base/error.h"
#include "evm/block.h"

namespace penstock::evm {

// Which logs to ask a node for. An empty list allows anything.
struct LogFilter {
  std::vector<std::string> addresses;
  std::vector<std::vector<std::string>> topics;  // The alternatives for each place.
};

// A table with one row for each log of some kind.
struct LogTable {
  std::shared_ptr<arrow::Schema> schema;
  LogFilter filter;  // Lets at least those logs through.
  bool (*has_row)(const EventLog&) = nullptr;
  Result<arrow::ArrayVector> (*build_columns)(std::span<const EventLog>) = nullptr;
};

LogTable raw_logs_table();
LogTable erc20_transfers_table();

// Sorts by block and log index, and drops exact repeats. Fails if two different logs share a place,
// or if one block comes with two hashes.
Result<> put_in_order(std::vector<EventLog>& logs);

// Gives the header's timestamp to its block's logs, among ordered ones. False if they belong to
// another version of that block.
bool stamp_logs(std::span<EventLog> logs, const BlockHeader& header);

}  // namespace penstock::evm
