#include <algorithm>
#include <optional>
#include <stdexcept>
#include <unordered_map>
#include <unordered_set>

#include <fmt/format.h>
#include <simdjson.h>

#include "evm/datasets/block_columns.h"
#include "evm/datasets/block_table.h"
#include "evm/rpc/json_members.h"

namespace penstock::evm {
namespace {

using enum BlockColumn::Form;
using enum BlockColumn::From;

Cell read_cell(const BlockColumn& column, dom::object object) {
  if (column.form == kInsertMark) return std::string("i");
  // Nodes written in Go may send an empty list as null.
  if (column.form == kLength && object[column.key].is_null()) return std::int64_t{0};
  const auto member = Member::find(object, column.key);
  if (!member || (column.form != kHex && member->is_blank())) return {};
  switch (column.form) {
    case kId:
      return (column.from == kBlock ? "block_" : "transaction_") + member->hex(kWordChars);
    case kHash:
      return member->hex(kWordChars);
    case kAddress:
      return member->hex(kAddressChars);
    case kHashList:
      return member->hash_list();
    case kInteger:
      if (const auto number = member->integer()) return *number;
      return {};
    case kLength:
      return static_cast<std::int64_t>(member->array().size());
    case kWide:
      return member->wide();
    case kDouble:
      return member->floating();
    default:
      return member->hex();
  }
}

void read_cells(BlockTable table, BlockColumn::From from, dom::object object,
                std::vector<Cell>& cells) {
  const auto columns = columns_of(table);
  cells.resize(columns.size());
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (columns[i].from == from) cells[i] = read_cell(columns[i], object);
  }
}

BlockRows rows_of(BlockTable table, dom::object object) {
  BlockRows block{.header = read_bare_header(object)};
  BlockRow common;
  read_cells(table, kBlock, object, common.cells);
  if (table == BlockTable::kBlocks) {
    block.rows.push_back(std::move(common));
    return block;
  }
  std::unordered_set<std::string> hashes;
  for (const dom::element each : transactions_of(object)) {
    if (!each.is_object()) malformed("transactions");
    const dom::object transaction = each.get_object().value();
    std::string hash = read_hash(transaction, "hash");
    if (!hashes.insert(hash).second) continue;
    block.header.transactions.push_back(std::move(hash));
    BlockRow& row = block.rows.emplace_back(common.cells, /*awaits_receipt=*/true);
    read_cells(table, kTransaction, transaction, row.cells);
  }
  return block;
}

class ReceiptJoiner {
 public:
  ReceiptJoiner(BlockTable table, BlockRows& block) : table_(table), block_(&block) {
    for (const auto& hash : block.header.transactions) places_.emplace(hash, places_.size());
  }

  void add(dom::element receipts) {
    if (!receipts.is_array()) return join(receipts.get_object().value());
    for (const dom::element each : dom::array(receipts)) join(each.get_object().value());
  }

 private:
  void join(dom::object receipt) {
    const auto found = places_.find(read_hash(receipt, "transactionHash"));
    if (found == places_.end() || read_hash(receipt, "blockHash") != block_->header.hash) return;
    BlockRow& row = block_->rows[found->second];
    if (joined_.insert(found->second).second) {
      read_cells(table_, kReceipt, receipt, row.cells);
      row.awaits_receipt = false;
      return;
    }
    std::vector<Cell> again = row.cells;
    read_cells(table_, kReceipt, receipt, again);
    if (again != row.cells) {
      throw std::invalid_argument(fmt::format("{} has two different receipts", found->first));
    }
  }

  BlockTable table_;
  BlockRows* block_;
  std::unordered_map<std::string_view, std::size_t> places_;
  std::unordered_set<std::size_t> joined_;
};

}  // namespace

struct BlockParser::Buffers {
  dom::parser parser;

  dom::element parse(std::string_view json) {
    return parser.parse(json.data(), json.size()).value();
  }
};

BlockParser::BlockParser(BlockTable table) : table_(table), buffers_(std::make_unique<Buffers>()) {}
BlockParser::BlockParser(BlockParser&&) noexcept = default;
BlockParser& BlockParser::operator=(BlockParser&&) noexcept = default;
BlockParser::~BlockParser() = default;

std::expected<BlockRows, std::string> BlockParser::read_block(std::string_view json) {
  return catching([&] { return rows_of(table_, buffers_->parse(json).get_object().value()); });
}

std::expected<void, std::string> BlockParser::add_receipts(std::span<const std::string_view> texts,
                                                           BlockRows& block) {
  auto added = catching([&] {
    ReceiptJoiner joiner(table_, block);
    for (const std::string_view text : texts) joiner.add(buffers_->parse(text));
  });
  if (!added) {
    for (BlockRow& row : block.rows) row.awaits_receipt = true;
  }
  return added;
}

}  // namespace penstock::evm
