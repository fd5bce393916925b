#include "evm/datasets/log_table.h"

#include <algorithm>
#include <functional>

#include <arrow/array/builder_binary.h>
#include <arrow/extension_type.h>
#include <fmt/format.h>

#include "base/batch.h"
#include "base/text/hex.h"
#include "base/text/lanes.h"
#include "base/wide/wide_int.h"
#include "evm/datasets/columns.h"
#include "evm/datasets/transfer_log.h"

namespace penstock::evm {
namespace {

using Logs = std::span<const EventLog>;
template <class Put>
void put_id(const EventLog& log, Put put) {
  put("log_");
  put(log.block_hash);
  put_suffix(log.log_index, put);
}

Column id_column(Logs logs) {
  return joined_column(logs, [](const EventLog& log, auto put) { put_id(log, put); });
}

Column topics_column(Logs logs) {
  return joined_column(logs, [](const EventLog& log, auto put) {
    for (std::size_t i = 0; i < log.topic_count; ++i) {
      if (i > 0) put(",");
      put(log.topics[i]);
    }
  });
}

Column address_column(Logs logs, std::size_t topic) {
  return joined_column(logs, [topic](const EventLog& log, auto put) {
    put("0x");
    put(log.topics[topic].substr(kWordChars - kAddressChars + 2));
  });
}

// `digits_of(row)` begins with the word's hex digits, which the parser has checked.
template <class Rows, class Digits>
Column word_column(const Rows& rows, Digits digits_of) {
  arrow::FixedSizeBinaryBuilder builder(arrow::fixed_size_binary(Uint256::kBytes));
  TRY(builder.Reserve(std::ssize(rows)));
  std::array<std::uint8_t, Uint256::kBytes> word{};
  const std::int64_t size = std::ssize(rows);
  const auto digits = [&](std::int64_t row) {
    return std::invoke(digits_of, rows[row]).substr(0, kWordDigits);
  };
  for (std::int64_t row = 0; row < size; ++row) {
    prefetch(digits(std::min(row + kRowsAhead, size - 1)));
    decode_hex(digits(row), word);
    builder.UnsafeAppend(word.data());
  }
  return arrow::ExtensionType::WrapArray(uint256_type(), TRY(builder.Finish()));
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
      insert_marks(logs.size()),
  });
}

Result<arrow::ArrayVector> transfer_columns(Logs logs, const Column& ids, std::size_t sender_place,
                                            std::initializer_list<Column> moved) {
  auto columns = TRY(gather({
      ids,
      text_column(logs, &EventLog::address),
      address_column(logs, sender_place),
      address_column(logs, sender_place + 1),
  }));
  columns.append_range(TRY(gather(moved)));
  columns.append_range(TRY(gather({
      text_column(logs, &EventLog::transaction_hash),
      text_column(logs, &EventLog::block_hash),
      integer_column(logs, &EventLog::block_number),
      integer_column(logs, &EventLog::block_timestamp),
      integer_column(logs, &EventLog::transaction_index),
      integer_column(logs, &EventLog::log_index),
      insert_marks(logs.size()),
  })));
  return columns;
}

Result<arrow::ArrayVector> erc20_transfer_columns(Logs logs) {
  const auto amount = [](const EventLog& log) { return log.data.substr(2); };
  return transfer_columns(logs, id_column(logs), 1, {word_column(logs, amount)});
}

Result<arrow::ArrayVector> erc721_transfer_columns(Logs logs) {
  const auto token_id = [](const EventLog& log) { return log.topics[3].substr(2); };
  return transfer_columns(logs, id_column(logs), 1, {word_column(logs, token_id)});
}

Result<arrow::ArrayVector> erc1155_transfer_columns(Logs logs) {
  struct Item {
    const EventLog* log;
    std::int64_t place;  // From 1.
    std::string_view token_id;
    std::string_view amount;
  };
  std::vector<Item> items;
  std::vector<EventLog> log_of_each;
  for (const auto& log : logs) {
    const TokenAmounts moved = erc1155_amounts(log);
    for (std::size_t i = 0; i < moved.size(); ++i) {
      items.push_back({&log, static_cast<std::int64_t>(i + 1), moved.ids.substr(i * kWordDigits),
                       moved.amounts.substr(i * kWordDigits)});
      log_of_each.push_back(log);
    }
  }
  const Column ids = joined_column(items, [](const Item& item, auto put) {
    put_id(*item.log, put);
    if (item.log->topics[0] == kTransferBatchTopic) put_suffix(item.place, put);
  });
  return transfer_columns(log_of_each, ids, 2,
                          {word_column(items, &Item::token_id), word_column(items, &Item::amount)});
}

std::shared_ptr<arrow::Schema> transfer_schema(std::initializer_list<const char*> moved) {
  arrow::FieldVector fields{id_field(), text_field("address"), text_field("sender"),
                            text_field("recipient")};
  for (const char* name : moved) fields.push_back(arrow::field(name, uint256_type()));
  fields.insert(fields.end(), {text_field("transaction_hash"), text_field("block_hash"),
                               integer_field("block_number"), integer_field("block_timestamp"),
                               integer_field("transaction_index"), integer_field("log_index"),
                               text_field(kOperationColumn)});
  return arrow::schema(std::move(fields));
}

}  // namespace

void LogTable::drop_logs_without_rows(std::vector<EventLog>& logs) const {
  std::erase_if(logs, [&](const EventLog& log) { return !has_row(log); });
}

LogTable raw_logs_table() {
  return {.name = "raw_logs",
          .schema = arrow::schema({id_field(), integer_field("block_number"),
                                   text_field("block_hash"), text_field("transaction_hash"),
                                   integer_field("transaction_index"), integer_field("log_index"),
                                   text_field("address"), text_field("data"), text_field("topics"),
                                   integer_field("block_timestamp"), text_field(kOperationColumn)}),
          .has_row = [](const EventLog&) { return true; },
          .build_columns = raw_log_columns};
}

LogTable erc20_transfers_table() {
  return {.name = "erc20_transfers",
          .schema = transfer_schema({"amount"}),
          .filters = {LogFilter{.topics = {{std::string(kTransferTopic)}}}},
          .address_topics = {{"sender", 1}, {"recipient", 2}},
          .has_row = is_erc20_transfer,
          .build_columns = erc20_transfer_columns};
}

LogTable erc721_transfers_table() {
  return {.name = "erc721_transfers",
          .schema = transfer_schema({"token_id"}),
          .filters = {LogFilter{.topics = {{std::string(kTransferTopic)}}}},
          .address_topics = {{"sender", 1}, {"recipient", 2}},
          .has_row = is_erc721_transfer,
          .build_columns = erc721_transfer_columns};
}

LogTable erc1155_transfers_table() {
  const std::vector events{std::string(kTransferBatchTopic), std::string(kTransferSingleTopic)};
  return {.name = "erc1155_transfers",
          .schema = transfer_schema({"token_id", "amount"}),
          .filters = {LogFilter{.topics = {events}}},
          .address_topics = {{"sender", 2}, {"recipient", 3}},
          .has_row = [](const EventLog& log) { return erc1155_amounts(log).size() > 0; },
          .count_rows = [](const EventLog& log) { return erc1155_amounts(log).size(); },
          .build_columns = erc1155_transfer_columns};
}

}  // namespace penstock::evm
