#include "evm/datasets/block_table.h"

#include <array>

#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/extension_type.h>

#include "base/batch.h"
#include "evm/datasets/block_columns.h"

namespace penstock::evm {
namespace {

using enum BlockColumn::Form;
using enum BlockColumn::From;

constexpr auto kBlockColumns = std::to_array<BlockColumn>({
    {"id", kId, kBlock, "hash"},
    {"number", kInteger, kBlock, "number"},
    {"hash", kHash, kBlock, "hash"},
    {"parent_hash", kHash, kBlock, "parentHash"},
    {"nonce", kHex, kBlock, "nonce"},
    {"sha3_uncles", kHex, kBlock, "sha3Uncles"},
    {"logs_bloom", kHex, kBlock, "logsBloom"},
    {"transactions_root", kHex, kBlock, "transactionsRoot"},
    {"state_root", kHex, kBlock, "stateRoot"},
    {"receipts_root", kHex, kBlock, "receiptsRoot"},
    {"miner", kAddress, kBlock, "miner"},
    {"difficulty", kDouble, kBlock, "difficulty"},
    {"total_difficulty", kDouble, kBlock, "totalDifficulty"},
    {"size", kInteger, kBlock, "size"},
    {"extra_data", kHex, kBlock, "extraData"},
    {"gas_limit", kInteger, kBlock, "gasLimit"},
    {"gas_used", kInteger, kBlock, "gasUsed"},
    {"timestamp", kInteger, kBlock, "timestamp"},
    {"transaction_count", kLength, kBlock, "transactions"},
    {"base_fee_per_gas", kInteger, kBlock, "baseFeePerGas"},
    {"withdrawals_root", kHex, kBlock, "withdrawalsRoot"},
    {kOperationColumn, kInsertMark, kBlock, ""},
});

constexpr auto kTransactionColumns = std::to_array<BlockColumn>({
    {"id", kId, kTransaction, "hash"},
    {"hash", kHash, kTransaction, "hash"},
    {"nonce", kInteger, kTransaction, "nonce"},
    {"block_hash", kHash, kBlock, "hash"},
    {"block_number", kInteger, kBlock, "number"},
    {"transaction_index", kInteger, kTransaction, "transactionIndex"},
    {"from_address", kAddress, kTransaction, "from"},
    {"to_address", kAddress, kTransaction, "to"},
    {"value", kWide, kTransaction, "value"},
    {"gas", kWide, kTransaction, "gas"},
    {"gas_price", kWide, kTransaction, "gasPrice"},
    {"input", kHex, kTransaction, "input"},
    {"max_fee_per_gas", kWide, kTransaction, "maxFeePerGas"},
    {"max_priority_fee_per_gas", kWide, kTransaction, "maxPriorityFeePerGas"},
    {"transaction_type", kInteger, kTransaction, "type"},
    {"block_timestamp", kInteger, kBlock, "timestamp"},
    {"receipt_cumulative_gas_used", kWide, kReceipt, "cumulativeGasUsed"},
    {"receipt_gas_used", kWide, kReceipt, "gasUsed"},
    {"receipt_contract_address", kAddress, kReceipt, "contractAddress"},
    {"receipt_status", kInteger, kReceipt, "status"},
    {"receipt_effective_gas_price", kWide, kReceipt, "effectiveGasPrice"},
    {"receipt_root_hash", kHex, kReceipt, "root"},
    {"receipt_l1_fee", kWide, kReceipt, "l1Fee"},
    {"receipt_l1_gas_used", kWide, kReceipt, "l1GasUsed"},
    {"receipt_l1_gas_price", kWide, kReceipt, "l1GasPrice"},
    {"receipt_l1_fee_scalar", kDouble, kReceipt, "l1FeeScalar"},
    {"receipt_l1_blob_base_fee", kWide, kReceipt, "l1BlobBaseFee"},
    {"receipt_l1_blob_base_fee_scalar", kInteger, kReceipt, "l1BlobBaseFeeScalar"},
    {"blob_versioned_hashes", kHashList, kTransaction, "blobVersionedHashes"},
    {kOperationColumn, kInsertMark, kBlock, ""},
});

std::shared_ptr<arrow::DataType> type_of(BlockColumn::Form form) {
  if (form == kInteger || form == kLength) return arrow::int64();
  if (form == kDouble) return arrow::float64();
  return form == kWide ? uint256_type() : arrow::utf8();
}

template <class Value, class Builder>
Result<std::shared_ptr<arrow::Array>> fill(Builder builder, std::span<const BlockRows> blocks,
                                           std::size_t column) {
  for (const BlockRows& block : blocks) {
    for (const BlockRow& row : block.rows) {
      const auto* value = std::get_if<Value>(&row.cells[column]);
      if (value == nullptr) {
        TRY(builder.AppendNull());
      } else if constexpr (std::is_same_v<Value, Uint256>) {
        TRY(builder.Append(value->to_big_endian()));
      } else {
        TRY(builder.Append(*value));
      }
    }
  }
  return to_result(builder.Finish());
}

Result<std::shared_ptr<arrow::Array>> build_column(const arrow::DataType& type,
                                                   std::span<const BlockRows> blocks,
                                                   std::size_t column) {
  switch (type.id()) {
    case arrow::Type::STRING:
      return fill<std::string>(arrow::StringBuilder(), blocks, column);
    case arrow::Type::INT64:
      return fill<std::int64_t>(arrow::Int64Builder(), blocks, column);
    case arrow::Type::DOUBLE:
      return fill<double>(arrow::DoubleBuilder(), blocks, column);
    default:
      const auto words = TRY(
          fill<Uint256>(arrow::FixedSizeBinaryBuilder(arrow::fixed_size_binary(Uint256::kBytes)),
                        blocks, column));
      return arrow::ExtensionType::WrapArray(uint256_type(), words);
  }
}

}  // namespace

std::span<const BlockColumn> columns_of(BlockTable table) {
  if (table == BlockTable::kBlocks) return kBlockColumns;
  return kTransactionColumns;
}

std::shared_ptr<arrow::Schema> schema_of(BlockTable table) {
  arrow::FieldVector fields;
  for (const BlockColumn& column : columns_of(table)) {
    fields.push_back(arrow::field(std::string(column.name), type_of(column.form),
                                  /*nullable=*/column.form != kId));
  }
  return arrow::schema(std::move(fields));
}

Result<std::shared_ptr<arrow::RecordBatch>> build_rows(BlockTable table,
                                                       std::span<const BlockRows> blocks) {
  auto schema = schema_of(table);
  arrow::ArrayVector columns;
  for (const auto& field : schema->fields()) {
    columns.push_back(TRY(build_column(*field->type(), blocks, columns.size())));
  }
  const std::int64_t count = columns.front()->length();
  return arrow::RecordBatch::Make(std::move(schema), count, std::move(columns));
}

}  // namespace penstock::evm
