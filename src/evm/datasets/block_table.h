#pragma once

#include <algorithm>
#include <cstdint>
#include <expected>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <arrow/type_fwd.h>

#include "base/error.h"
#include "base/wide/wide_int.h"
#include "evm/chain/block.h"

namespace penstock::evm {

// A table whose rows come from whole blocks.
enum class BlockTable : std::uint8_t {
  kBlocks,        // A row for each block.
  kTransactions,  // A row for each transaction, with its receipt.
};

std::shared_ptr<arrow::Schema> schema_of(BlockTable table);

using Cell = std::variant<std::monostate, std::string, std::int64_t, double, Uint256>;

struct BlockRow {
  std::vector<Cell> cells;
  bool awaits_receipt = false;
};

struct BlockRows {
  BlockHeader header;          // For kTransactions, it lists each row's transaction.
  std::vector<BlockRow> rows;  // In the block's order.

  bool awaits_receipts() const { return std::ranges::any_of(rows, &BlockRow::awaits_receipt); }
};

// Reads a node's JSON into rows, reusing its buffers. Its errors say what is malformed, without
// quoting the reply. For one thread.
class BlockParser {
 public:
  explicit BlockParser(BlockTable table);
  BlockParser(BlockParser&&) noexcept;
  BlockParser& operator=(BlockParser&&) noexcept;
  ~BlockParser();

  // For kTransactions, the block must hold whole transactions.
  std::expected<BlockRows, std::string> read_block(std::string_view json);
  // Joins receipts to the rows by transaction hash; each text is one receipt or an array of them.
  // Those of other transactions, or of another version of the block, are passed over. After an
  // error, every row awaits its receipt again.
  std::expected<void, std::string> add_receipts(std::span<const std::string_view> texts,
                                                BlockRows& block);

 private:
  struct Buffers;
  BlockTable table_;
  std::unique_ptr<Buffers> buffers_;
};

Result<std::shared_ptr<arrow::RecordBatch>> build_rows(BlockTable table,
                                                       std::span<const BlockRows> blocks);

}  // namespace penstock::evm
