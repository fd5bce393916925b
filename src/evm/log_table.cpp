#include "evm/log_table.h"

#include <algorithm>

#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/array/util.h>
#include <arrow/extension_type.h>
#include <arrow/scalar.h>
#include <fmt/format.h>

#include "base/batch.h"
#include "base/hex.h"
#include "base/wide_int.h"

namespace penstock::evm {
namespace {

using Logs = std::span<const EventLog>;
using Column = Result<std::shared_ptr<arrow::Array>>;

constexpr std::string_view kTransferTopic =
    "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef";

// `write(log, put)` calls `put` with each piece of the log's value. It runs twice: once to size the
// column exactly, and once to fill it.
template <class Write>
Column joined_column(Logs logs, Write write) {
  std::int64_t bytes = 0;
  for (const auto& log : logs)
    write(log, [&](std::string_view piece) { bytes += std::ssize(piece); });
  arrow::StringBuilder builder;
  TRY(builder.Reserve(std::ssize(logs)));
  TRY(builder.ReserveData(bytes));
  for (const auto& log : logs) {
    builder.UnsafeAppend(std::string_view(""));
    write(log, [&](std::string_view piece) { builder.UnsafeExtendCurrent(piece); });
  }
  return to_result(builder.Finish());
}

Column text_column(Logs logs, std::string_view EventLog::* field) {
  return joined_column(logs, [field](const EventLog& log, auto put) { put(log.*field); });
}

Column integer_column(Logs logs, std::int64_t EventLog::* field) {
  arrow::Int64Builder builder;
  TRY(builder.Reserve(std::ssize(logs)));
  for (const auto& log : logs) builder.UnsafeAppend(log.*field);
  return to_result(builder.Finish());
}

Column id_column(Logs logs) {
  return joined_column(logs, [](const EventLog& log, auto put) {
    const fmt::format_int index(log.log_index);
    put("log_");
    put(log.block_hash);
    put("_");
    put({index.data(), index.size()});
  });
}

Column topics_column(Logs logs) {
  return joined_column(logs, [](const EventLog& log, auto put) {
    for (std::size_t i = 0; i < log.topic_count; ++i) {
      if (i > 0) put(",");
      put(log.topics[i]);
    }
  });
}

// The low 20 bytes of a topic, as the EVM reads an address.
Column address_column(Logs logs, std::size_t topic) {
  return joined_column(logs, [topic](const EventLog& log, auto put) {
    put("0x");
    put(log.topics[topic].substr(kWordChars - kAddressChars + 2));
  });
}

Column first_word_column(Logs logs) {
  arrow::FixedSizeBinaryBuilder builder(arrow::fixed_size_binary(Uint256::kBytes));
  TRY(builder.Reserve(std::ssize(logs)));
  std::array<std::uint8_t, Uint256::kBytes> word{};
  for (const auto& log : logs) {
    decode_hex(log.data.substr(2, 2 * word.size()), word);  // The parser has checked the digits.
    builder.UnsafeAppend(word.data());
  }
  return arrow::ExtensionType::WrapArray(uint256_type(), TRY(builder.Finish()));
}

Column insert_marks(Logs logs) {
  return to_result(arrow::MakeArrayFromScalar(arrow::StringScalar("i"), std::ssize(logs)));
}

Result<arrow::ArrayVector> gather(std::initializer_list<Column> columns) {
  arrow::ArrayVector arrays;
  for (const auto& column : columns) arrays.push_back(TRY(column));
  return arrays;
}

Result<arrow::ArrayVector> raw_log_columns(Logs logs) {
  return gather({
      id_column(logs),
      integer_column(logs, &EventLog::block_number),
      text_column(logs, &EventLog::block_hash),
      text_column(logs, &EventLog::transaction_hash),
      integer_column(logs, &EventLog::transaction_index),
      integer_column(logs, &EventLog::log_index),
      text_column(logs, &EventLog::address),
      text_column(logs, &EventLog::data),
      topics_column(logs),
      integer_column(logs, &EventLog::block_timestamp),
      insert_marks(logs),
  });
}

Result<arrow::ArrayVector> erc20_transfer_columns(Logs logs) {
  return gather({
      id_column(logs),
      text_column(logs, &EventLog::address),
      address_column(logs, 1),
      address_column(logs, 2),
      first_word_column(logs),
      text_column(logs, &EventLog::transaction_hash),
      text_column(logs, &EventLog::block_hash),
      integer_column(logs, &EventLog::block_number),
      integer_column(logs, &EventLog::block_timestamp),
      integer_column(logs, &EventLog::transaction_index),
      integer_column(logs, &EventLog::log_index),
      insert_marks(logs),
  });
}

// ERC-721 shares the first topic, but indexes its token id as a fourth.
bool is_erc20_transfer(const EventLog& log) {
  return log.topic_count == 3 && log.data.size() >= kWordChars && log.topics[0] == kTransferTopic;
}

auto id_field() { return arrow::field("id", arrow::utf8(), /*nullable=*/false); }
auto text(std::string_view name) { return arrow::field(std::string(name), arrow::utf8()); }
auto integer(std::string_view name) { return arrow::field(std::string(name), arrow::int64()); }

}  // namespace

LogTable raw_logs_table() {
  return {.schema = arrow::schema(
              {id_field(), integer("block_number"), text("block_hash"), text("transaction_hash"),
               integer("transaction_index"), integer("log_index"), text("address"), text("data"),
               text("topics"), integer("block_timestamp"), text(kOperationColumn)}),
          .has_row = [](const EventLog&) { return true; },
          .build_columns = raw_log_columns};
}

LogTable erc20_transfers_table() {
  return {.schema = arrow::schema({id_field(), text("address"), text("sender"), text("recipient"),
                                   arrow::field("amount", uint256_type()), text("transaction_hash"),
                                   text("block_hash"), integer("block_number"),
                                   integer("block_timestamp"), integer("transaction_index"),
                                   integer("log_index"), text(kOperationColumn)}),
          .filters = {LogFilter{.topics = {{std::string(kTransferTopic)}}}},
          .has_row = is_erc20_transfer,
          .build_columns = erc20_transfer_columns};
}

Result<> put_in_order(std::vector<EventLog>& logs) {
  const auto place = [](const EventLog& log) { return Position{log.block_number, log.log_index}; };
  if (!std::ranges::is_sorted(logs, {}, place)) std::ranges::sort(logs, {}, place);
  logs.erase(std::ranges::unique(logs).begin(), logs.end());

  const auto mixed = std::ranges::adjacent_find(logs, [](const auto& left, const auto& right) {
    return left.block_number == right.block_number && left.block_hash != right.block_hash;
  });
  if (mixed != logs.end()) {
    return fail_for_now(
        fmt::format("the node sent logs of two versions of block {}", mixed->block_number));
  }
  const auto clash = std::ranges::adjacent_find(logs, {}, place);
  if (clash != logs.end()) {
    return fail(fmt::format("block {} has two different logs with index {} (transactions {} and "
                            "{}), so their ids would collide",
                            clash->block_number, clash->log_index, clash->transaction_hash,
                            std::next(clash)->transaction_hash),
                "use an endpoint that numbers logs across the whole block");
  }
  return {};
}

bool stamp_logs(std::span<EventLog> logs, const BlockHeader& header) {
  for (auto& log : std::ranges::equal_range(logs, header.number, {}, &EventLog::block_number)) {
    if (log.block_hash != header.hash) return false;
    log.block_timestamp = header.timestamp;
  }
  return true;
}

}  // namespace penstock::evm
