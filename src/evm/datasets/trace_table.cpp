#include "evm/datasets/trace_table.h"

#include <deque>

#include <arrow/record_batch.h>

#include "evm/datasets/columns.h"

namespace penstock::evm {
namespace {

// The same whether or not the block was traced.
constexpr std::int64_t kIndexOfRewards = 1'000'000'000;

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

// Both kinds of row have a block, and may have a transaction.
constexpr auto number_of_block = [](const auto& row) { return row.block->header.number; };
constexpr auto time_of_block = [](const auto& row) { return row.block->header.timestamp; };
constexpr auto hash_of_block = [](const auto& row) -> std::string_view {
  return row.block->header.hash;
};
constexpr auto hash_of_transaction = [](const auto& row) {
  return row.transaction != nullptr ? row.transaction->hash : std::string_view();
};
constexpr auto index_of_transaction = [](const auto& row) {
  return row.transaction != nullptr ? std::optional(row.transaction->index) : std::nullopt;
};

struct FrameRow {
  const FullBlock* block;
  const Transaction* transaction;
  const Frame* frame;
  std::string trace_address;
  std::string name;  // How its id ends.

  bool is_reward() const { return transaction == nullptr; }

  std::string_view trace_type() const {
    if (frame->type == Frame::Type::kCreate) return "create";
    if (frame->type == Frame::Type::kSelfDestruct) return "suicide";
    return is_reward() ? "reward" : "call";
  }

  std::string_view call_type() const {
    static constexpr auto kNames =
        std::to_array<std::string_view>({"call", "callcode", "delegatecall", "staticcall"});
    return frame->type < Frame::Type::kCreate ? kNames[std::to_underlying(frame->type)] : "";
  }

  template <class Put>
  void put_trace_id(Put put) const {
    put(trace_type());
    if (!is_reward()) {
      put("_");
      put(transaction->hash);
    }
    put("_");
    put(name);
  }
};

template <class Value>
auto of_frame(Value Frame::* member) {
  return [member](const FrameRow& row) -> const Value& { return row.frame->*member; };
}

Result<arrow::ArrayVector> frame_columns(std::span<const FrameRow> rows) {
  return gather({
      joined_column(rows,
                    [](const FrameRow& row, auto put) {
                      put("trace_");
                      row.put_trace_id(put);
                    }),
      integer_column(rows, number_of_block),
      text_column(rows, hash_of_block),
      text_or_null_column(rows, hash_of_transaction),
      integer_column(rows, index_of_transaction),
      text_or_null_column(rows, of_frame(&Frame::from)),
      text_or_null_column(rows, of_frame(&Frame::to)),
      wide_column(rows, of_frame(&Frame::value)),
      text_or_null_column(rows, [](auto& row) { return row.is_reward() ? "" : row.frame->input; }),
      text_or_null_column(rows, of_frame(&Frame::output)),
      text_column(rows, &FrameRow::trace_type),
      text_or_null_column(rows, &FrameRow::call_type),
      text_or_null_column(rows, [](auto& row) { return row.is_reward() ? row.frame->input : ""; }),
      integer_column(rows, of_frame(&Frame::gas)),
      integer_column(rows, of_frame(&Frame::gas_used)),
      integer_column(rows, of_frame(&Frame::subtraces)),
      text_column(rows, &FrameRow::trace_address),
      text_or_null_column(rows, of_frame(&Frame::error)),
      integer_column(rows, [](const FrameRow& row) { return row.frame->is_undone ? 0 : 1; }),
      joined_column(rows, [](const FrameRow& row, auto put) { row.put_trace_id(put); }),
      integer_column(rows, time_of_block),
      insert_marks(rows.size()),
  });
}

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

Result<Batch> frame_rows(std::span<const FullBlock> blocks) {
  std::size_t count = 0;
  for (const FullBlock& block : blocks) {
    count += block.rewards.size();
    for (const Transaction& transaction : block.transactions) count += transaction.frames.size();
  }
  std::vector<FrameRow> rows;
  Batch batch;
  rows.reserve(count);
  batch.positions.reserve(count);
  std::deque<Frame> rewards;
  TracePath path;
  for (const FullBlock& block : blocks) {
    for (const Transaction& transaction : block.transactions) {
      for (const Frame& frame : transaction.frames) {
        const std::string& address = path.next(frame);
        std::ranges::replace(rows.emplace_back(&block, &transaction, &frame, address, address).name,
                             ',', '_');
      }
    }
    for (std::int64_t index = 0; batch.positions.size() < rows.size(); ++index)
      batch.positions.push_back({block.header.number, index});
    for (int number = 0; const auto& [kind, recipient, amount] : block.rewards) {
      batch.positions.push_back({block.header.number, kIndexOfRewards + number});
      rewards.push_back(
          {.type = Frame::Type::kReward, .to = recipient, .input = kind, .value = amount});
      rows.emplace_back(&block, nullptr, &rewards.back(), "",
                        fmt::format("{}_{}", block.header.number, number++));
    }
  }
  batch.rows = arrow::RecordBatch::Make(frame_schema(), batch.size(), TRY(frame_columns(rows)));
  return batch;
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
