// Frames are many and their columns short, so all columns are written in one pass.

#include <array>
#include <bit>
#include <charconv>
#include <cstring>

#include <arrow/record_batch.h>

#include "evm/datasets/columns.h"
#include "evm/datasets/trace_table.h"

namespace penstock::evm {
namespace {

// The same whether or not the block was traced.
constexpr std::int64_t kIndexOfRewards = 1'000'000'000;

// Text that is copied in one move, whatever its length.
struct ShortText {
  std::array<char, lanes::kWidth> characters{};
  std::size_t size = 0;

  constexpr ShortText(std::string_view text) : size(text.size()) {  // NOLINT(*-explicit-*)
    std::ranges::copy(text, characters.begin());
  }
};

struct TypeNames {
  ShortText trace_type;
  ShortText call_type;
};
// By Frame::Type.
constexpr auto kTypeNames = std::to_array<TypeNames>({{{"call"}, {"call"}},
                                                      {{"call"}, {"callcode"}},
                                                      {{"call"}, {"delegatecall"}},
                                                      {{"call"}, {"staticcall"}},
                                                      {{"create"}, {""}},
                                                      {{"suicide"}, {""}},
                                                      {{"reward"}, {""}}});

// The buffers of one column, which are large enough from the start.
class RawColumn {
 public:
  Result<> allocate(const arrow::DataType& type, std::int64_t rows, std::size_t text_bytes) {
    if (std::cmp_greater(text_bytes, arrow::kBinaryMemoryLimit))
      return fail("one batch of a column holds more than 2 GiB of text");
    const bool is_text = type.id() == arrow::Type::STRING;
    buffers_.push_back(TRY(arrow::AllocateBitmap(rows)));
    buffers_.push_back(
        TRY(arrow::AllocateBuffer(is_text ? 4 * (rows + 1) : type.byte_width() * rows)));
    validity_ = buffers_[0]->mutable_data();
    std::memset(validity_, 0xff, buffers_[0]->size());
    values_ = buffers_[1]->mutable_data_as<char>();
    if (!is_text) return {};
    buffers_.push_back(
        TRY(arrow::AllocateBuffer(static_cast<std::int64_t>(text_bytes + lanes::kWidth))));
    start_ = end_ = buffers_[2]->mutable_data_as<char>();
    store(0, std::int32_t{0});
    return {};
  }

  void set_null(std::int64_t row) { arrow::bit_util::ClearBit(validity_, row); }

  template <class Value>
  void store(std::int64_t place, const Value& value) {
    std::memcpy(values_ + (place * sizeof value), &value, sizeof value);
  }

  void set(std::int64_t row, const std::optional<std::int64_t>& number) {
    if (!number) set_null(row);
    store(row, number.value_or(0));
  }

  void set(std::int64_t row, const std::optional<Uint256>& number) {
    if (!number) set_null(row);
    for (std::size_t i = 0; i < 4; ++i)
      store((4 * row) + 3 - static_cast<std::int64_t>(i),
            number ? std::byteswap(number->limbs[i]) : 0);
  }

  // `write` is given where the text begins, and returns where it ends. Empty text is NULL.
  template <class Write>
  void write_text(std::int64_t row, Write write) {
    char* const end = write(end_);
    if (end == std::exchange(end_, end)) set_null(row);
    store(row + 1, static_cast<std::int32_t>(end - start_));
  }

  void set(std::int64_t row, std::string_view text) {
    write_text(row, [&](char* out) { return out + text.copy(out, text.size()); });
  }

  // For text that is empty or has this size.
  template <std::size_t kSize>
  void set_fixed(std::int64_t row, std::string_view text) {
    write_text(
        row, [&](char* out) { return text.empty() ? out : std::copy_n(text.begin(), kSize, out); });
  }

  std::shared_ptr<arrow::Array> finish(const std::shared_ptr<arrow::DataType>& type,
                                       std::int64_t rows, bool has_nulls) {
    if (!has_nulls) buffers_[0] = nullptr;
    if (start_ != nullptr) buffers_[2] = arrow::SliceBuffer(buffers_[2], 0, end_ - start_);
    return arrow::MakeArray(arrow::ArrayData::Make(type, rows, std::move(buffers_)));
  }

 private:
  arrow::BufferVector buffers_;
  std::uint8_t* validity_ = nullptr;
  char* values_ = nullptr;  // Of text, the offsets.
  char* start_ = nullptr;
  char* end_ = nullptr;
};

char* put(const ShortText& text, char* out) {
  std::memcpy(out, text.characters.data(), text.characters.size());
  return out + text.size;
}

class FrameWriter {
  // In the schema's order.
  enum Name : std::uint8_t {
    kId,
    kBlockNumber,
    kBlockHash,
    kTransactionHash,
    kTransactionIndex,
    kFrom,
    kTo,
    kValue,
    kInput,
    kOutput,
    kTraceType,
    kCallType,
    kRewardType,
    kGas,
    kGasUsed,
    kSubtraces,
    kTraceAddress,
    kError,
    kStatus,
    kTraceId,
    kBlockTimestamp,
    kOperation,
    kColumns,
  };

 public:
  Result<Batch> write(std::span<const FullBlock> blocks) && {
    static const auto schema = schema_of(TraceTable());
    TRY(allocate(*schema, blocks));
    TracePath path;
    for (const FullBlock& block : blocks) {
      std::int64_t index = 0;
      for (const Transaction& transaction : block.transactions) {
        for (const Frame& frame : transaction.frames)
          add(block.header, index++, &transaction, frame, path.next(frame));
      }
      for (index = 0; const auto& [kind, recipient, amount] : block.rewards) {
        const Frame reward{
            .type = Frame::Type::kReward, .to = recipient, .input = kind, .value = amount};
        add(block.header, kIndexOfRewards + index, nullptr, reward,
            fmt::format("{},{}", block.header.number, index));
        ++index;
      }
    }
    arrow::ArrayVector arrays;
    for (int i = 0; i < kColumns; ++i)
      arrays.push_back(columns_[i].finish(schema->field(i)->type(), rows_, i != kTraceAddress));
    return Batch{.rows = arrow::RecordBatch::Make(schema, rows_, std::move(arrays)),
                 .positions = std::move(positions_)};
  }

 private:
  Result<> allocate(const arrow::Schema& schema, std::span<const FullBlock> blocks) {
    constexpr std::size_t kRewardNameBytes = 40;
    std::array<std::size_t, kColumns> bytes{};
    std::size_t rows = 0;
    for (const FullBlock& block : blocks) {
      for (const Transaction& transaction : block.transactions) {
        rows += transaction.frames.size();
        const std::size_t step_bytes = fmt::format_int(transaction.frames.size()).size() + 1;
        for (const Frame& frame : transaction.frames) {
          bytes[kInput] += frame.input.size();
          bytes[kOutput] += frame.output.size();
          bytes[kError] += frame.error.size();
          bytes[kTraceAddress] += step_bytes * static_cast<std::size_t>(frame.depth);
        }
      }
      rows += block.rewards.size();
      bytes[kTraceAddress] += kRewardNameBytes * block.rewards.size();
      for (const Payout& reward : block.rewards) bytes[kRewardType] += reward.kind.size();
    }
    bytes[kBlockHash] = bytes[kTransactionHash] = rows * kWordChars;
    bytes[kFrom] = bytes[kTo] = rows * kAddressChars;
    bytes[kTraceType] = bytes[kCallType] = rows * lanes::kWidth;
    bytes[kId] = bytes[kTraceId] = (rows * (lanes::kWidth + kWordChars)) + bytes[kTraceAddress];
    bytes[kOperation] = rows;
    positions_.reserve(rows);
    for (int i = 0; i < kColumns; ++i)
      TRY(columns_[i].allocate(*schema.field(i)->type(), static_cast<std::int64_t>(rows),
                               bytes[i]));
    return {};
  }

  // A reward has no transaction, and its `path` only names it.
  [[gnu::flatten]] void add(const BlockHeader& block, std::int64_t index,
                            const Transaction* transaction, const Frame& frame,
                            std::string_view path) {
    static constexpr ShortText kPrefix("trace_");
    const std::int64_t row = rows_++;
    const bool is_reward = transaction == nullptr;
    const TypeNames& names = kTypeNames[std::to_underlying(frame.type)];
    const auto put_trace_id = [&](char* out) {
      out = put(names.trace_type, out);
      *out++ = '_';
      if (!is_reward) out = std::copy_n(transaction->hash.data(), kWordChars, out);
      if (!is_reward) *out++ = '_';
      return std::ranges::replace_copy(path, out, ',', '_').out;
    };
    positions_.push_back({block.number, index});
    columns_[kId].write_text(row, [&](char* out) { return put_trace_id(put(kPrefix, out)); });
    columns_[kBlockNumber].store(row, block.number);
    columns_[kBlockHash].set_fixed<kWordChars>(row, block.hash);
    columns_[kTransactionHash].set_fixed<kWordChars>(
        row, is_reward ? std::string_view() : transaction->hash);
    columns_[kTransactionIndex].set(row,
                                    is_reward ? std::nullopt : std::optional(transaction->index));
    columns_[kFrom].set_fixed<kAddressChars>(row, frame.from);
    columns_[kTo].set_fixed<kAddressChars>(row, frame.to);
    columns_[kValue].set(row, frame.value);
    columns_[kInput].set(row, is_reward ? std::string_view() : frame.input);
    columns_[kOutput].set(row, frame.output);
    columns_[kTraceType].write_text(row, std::bind_front(put, std::cref(names.trace_type)));
    columns_[kCallType].write_text(row, std::bind_front(put, std::cref(names.call_type)));
    columns_[kRewardType].set(row, is_reward ? frame.input : std::string_view());
    columns_[kGas].set(row, frame.gas);
    columns_[kGasUsed].set(row, frame.gas_used);
    columns_[kSubtraces].store(row, std::int64_t{frame.subtraces});
    columns_[kTraceAddress].set(row, is_reward ? std::string_view() : path);
    columns_[kError].set(row, frame.error);
    columns_[kStatus].store(row, std::int64_t{frame.is_undone ? 0 : 1});
    columns_[kTraceId].write_text(row, put_trace_id);
    columns_[kBlockTimestamp].store(row, block.timestamp);
    columns_[kOperation].set_fixed<1>(row, "i");
  }

  std::array<RawColumn, kColumns> columns_;
  std::vector<Position> positions_;
  std::int64_t rows_ = 0;
};

}  // namespace

Result<Batch> frame_rows(std::span<const FullBlock> blocks) { return FrameWriter().write(blocks); }

}  // namespace penstock::evm
