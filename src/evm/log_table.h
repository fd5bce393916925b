#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <arrow/type_fwd.h>

#include "base/error.h"
#include "evm/block.h"
#include "evm/log_filter.h"

namespace penstock::evm {

// A column that is an indexed address: in every log with a row, the topic at `place` is that
// address, padded with zeros.
struct AddressTopic {
  std::string column;
  std::size_t place = 0;
};

// A table with rows for each log of some kind.
struct LogTable {
  std::shared_ptr<arrow::Schema> schema;
  // The node is asked for the logs that pass any of these. With none, it is asked for no logs.
  std::vector<LogFilter> filters{LogFilter{}};
  bool from_receipts = false;  // Takes the logs from receipts and never from eth_getLogs.
  std::vector<AddressTopic> address_topics;
  bool (*has_row)(const EventLog&) = nullptr;
  // Both are given only logs that have a row. The rows of one log share its position.
  std::size_t (*count_rows)(const EventLog&) = [](const EventLog&) { return std::size_t{1}; };
  Result<arrow::ArrayVector> (*build_columns)(std::span<const EventLog>) = nullptr;
};

LogTable raw_logs_table();
LogTable erc20_transfers_table();
LogTable erc721_transfers_table();
LogTable erc1155_transfers_table();

// Sorts by block and log index, and drops exact repeats. Fails if two different logs share a place,
// or if one block comes with two hashes.
Result<> put_in_order(std::vector<EventLog>& logs);

// Gives the header's timestamp to its block's logs, among ordered ones. False if they belong to
// another version of that block.
bool stamp_logs(std::span<EventLog> logs, const BlockHeader& header);

}  // namespace penstock::evm
