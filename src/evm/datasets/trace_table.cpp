#include "evm/datasets/trace_table.h"

#include <arrow/record_batch.h>

#include "evm/datasets/columns.h"

namespace penstock::evm {
namespace {

std::shared_ptr<arrow::Schema> frame_schema() {
  return arrow::schema({id_field(),
                        integer_field("block_number"),
                        text_field("block_hash"),
                        text_field("transaction_hash"),
                        integer_field("transaction_index"),
                        text_field("from_address"),
                        text_field("to_address"),
                        wide_field("value"),
                        text_field("input"),
                        text_field("output"),
                        text_field("trace_type"),
                        text_field("call_type"),
                        text_field("reward_type"),
                        integer_field("gas"),
                        integer_field("gas_used"),
                        integer_field("subtraces"),
                        text_field("trace_address"),
                        text_field("error"),
                        integer_field("status"),
                        text_field("trace_id"),
                        integer_field("block_timestamp"),
                        text_field(kOperationColumn)});
}

std::shared_ptr<arrow::Schema> movement_schema() {
  return arrow::schema({id_field(), integer_field("block_number"), text_field("block_hash"),
                        integer_field("block_timestamp"), text_field("transaction_hash"),
                        integer_field("transaction_index"), text_field("trace_address"),
                        text_field("sender"), text_field("recipient"), wide_field("amount"),
                        text_field("kind"), text_field(kOperationColumn)});
}

constexpr auto number_of_block = [](const Movement& row) { return row.block->header.number; };
constexpr auto time_of_block = [](const Movement& row) { return row.block->header.timestamp; };
constexpr auto hash_of_block = [](const Movement& row) -> std::string_view {
  return row.block->header.hash;
};
constexpr auto hash_of_transaction = [](const Movement& row) {
  return row.transaction != nullptr ? row.transaction->hash : std::string_view("");
};
constexpr auto index_of_transaction = [](const Movement& row) {
  return row.transaction != nullptr ? std::optional(row.transaction->index) : std::nullopt;
};

std::string_view kind_name(const Movement& row) {
  return Movement::kKindNames[std::to_underlying(row.kind)];
}

}  // namespace

Kinds TraceTable::kinds_within(BlockSpan blocks) const {
  Kinds kinds;
  for (const Want& want : wants) {
    if (want.blocks.first <= blocks.last && blocks.first <= want.blocks.last)
      kinds = kinds | want.kinds;
  }
  return kinds;
}

std::shared_ptr<arrow::Schema> schema_of(const TraceTable& table) {
  return table.rows == TraceTable::Rows::kFrames ? frame_schema() : movement_schema();
}

Result<Batch> movement_rows(std::span<const Movement> movements) {
  const auto put_id = [](const Movement& row, auto put) {
    put(kind_name(row));
    put("_");
    put(hash_of_block(row));
    if (row.transaction != nullptr)
      put_suffix(row.transaction - row.block->transactions.data(), put);
    if (!row.name.empty()) put("_");
    put(row.name);
  };
  const auto trace_address = [](const Movement& row) {
    return row.trace_address ? *row.trace_address : std::string_view("");
  };
  auto columns = TRY(gather({
      joined_column(movements, put_id),
      integer_column(movements, number_of_block),
      text_column(movements, hash_of_block),
      integer_column(movements, time_of_block),
      text_or_null_column(movements, hash_of_transaction),
      integer_column(movements, index_of_transaction),
      with_nulls(text_column(movements, trace_address), movements,
                 [](const Movement& row) { return row.trace_address.has_value(); }),
      text_or_null_column(movements, &Movement::sender),
      text_or_null_column(movements, &Movement::recipient),
      wide_column(movements, &Movement::amount),
      text_column(movements, kind_name),
      insert_marks(movements.size()),
  }));
  Batch batch{.rows = arrow::RecordBatch::Make(movement_schema(), std::ssize(movements),
                                               std::move(columns))};
  for (const Movement& row : movements)
    batch.positions.push_back({number_of_block(row), row.index});
  return batch;
}

}  // namespace penstock::evm
