#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <arrow/type_fwd.h>

#include "base/error.h"
#include "evm/chain/block.h"
#include "evm/logs/log_filter.h"

namespace penstock::evm {

// A column that is an indexed address: in every log with a row, the topic at `place` is that
// address, padded with zeros.
struct AddressTopic {
  std::string column;
  std::size_t place = 0;
};

// A table with rows for each log of some kind.
struct LogTable {
  std::string_view name;  // In the chain cache. It stands for `has_row`.
  std::shared_ptr<arrow::Schema> schema;
  // The node is asked for the logs that pass any of these. With none, it is asked for no logs.
  std::vector<LogFilter> filters{LogFilter{}};
  bool from_receipts = false;  // Reads every block's receipts, besides eth_getLogs.
  std::vector<AddressTopic> address_topics;
  bool (*has_row)(const EventLog&) = nullptr;
  // Both are given only logs that have a row. The rows of one log share its position.
  std::size_t (*count_rows)(const EventLog&) = [](const EventLog&) { return std::size_t{1}; };
  Result<arrow::ArrayVector> (*build_columns)(std::span<const EventLog>) = nullptr;

  void drop_logs_without_rows(std::vector<EventLog>& logs) const;
};

LogTable raw_logs_table();
LogTable erc20_transfers_table();
LogTable erc721_transfers_table();
LogTable erc1155_transfers_table();

}  // namespace penstock::evm
