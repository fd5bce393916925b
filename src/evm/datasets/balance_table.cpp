#include "evm/datasets/balance_table.h"

#include <map>
#include <ranges>

#include <arrow/record_batch.h>

#include "base/text/hex.h"
#include "base/text/text.h"
#include "evm/datasets/columns.h"
#include "evm/datasets/transfer_log.h"
#include "evm/traces/full_block.h"

namespace penstock::evm {
namespace {

// WETH and its copies log these in place of a mint and a burn.
constexpr std::string_view kDepositTopic =
    "0xe1fffcc4923d04b559f4d29a8bfc6cda04eb5b0d3c460751c2402c5c5cc9109c";
constexpr std::string_view kWithdrawalTopic =
    "0x7fcf532c15f0a6db0bd6d0e038bea71d30d808c7d98cb3bf7268a95bf5081b65";

constexpr auto kBalanceEvents = std::to_array<BalanceEvent>({{kTransferTopic, {1, 2}},
                                                             {kTransferSingleTopic, {2, 3}},
                                                             {kTransferBatchTopic, {2, 3}},
                                                             {kDepositTopic, {1, 1}},
                                                             {kWithdrawalTopic, {1, 1}}});

// A position's index is the log's times this, plus two for each token id before, plus its side.
constexpr std::int64_t kHoldingsPerLog = 10'000'000;

bool is_wrapping(const EventLog& log) {
  return log.topic_count == 2 && is_address_topic(log.topics[1]) &&
         (log.topics[0] == kDepositTopic || log.topics[0] == kWithdrawalTopic);
}

bool touches_balance(const EventLog& log) {
  return is_erc20_transfer(log) || is_erc721_transfer(log) || erc1155_amounts(log).size() > 0 ||
         is_wrapping(log);
}

std::string address_in_word(std::string_view word) {
  return "0x" + std::string(word.substr(word.size() - (kAddressChars - 2)));
}

// The logs that a batch of raw_logs was made from.
class LogRows {
 public:
  explicit LogRows(const arrow::RecordBatch& rows)
      : numbers_(data_of(rows, "block_number")),
        indexes_(data_of(rows, "log_index")),
        times_(data_of(rows, "block_timestamp")),
        hashes_(data_of(rows, "block_hash")),
        addresses_(data_of(rows, "address")),
        data_(data_of(rows, "data")),
        topics_(data_of(rows, "topics")) {}

  EventLog operator[](std::int64_t row) const {
    EventLog log{.block_number = numbers_.Value(row),
                 .log_index = indexes_.Value(row),
                 .block_timestamp = times_.Value(row),
                 .block_hash = hashes_.GetView(row),
                 .address = addresses_.GetView(row),
                 .data = data_.GetView(row)};
    for (const std::string_view topic : split(topics_.GetView(row), ','))
      log.topics.at(log.topic_count++) = topic;
    return log;
  }

 private:
  static std::shared_ptr<arrow::ArrayData> data_of(const arrow::RecordBatch& rows,
                                                   const char* name) {
    return rows.GetColumnByName(name)->data();
  }

  arrow::Int64Array numbers_, indexes_, times_;
  arrow::StringArray hashes_, addresses_, data_, topics_;
};

std::string id_of(const Holding& holding) {
  return fmt::format("{}_{}{}", holding.contract, holding.owner,
                     holding.token_id ? "_" + holding.token_id->to_decimal() : "");
}

std::vector<Holding> holdings_in(const EventLog& log) {
  using enum Holding::Standard;
  const TokenAmounts moved = erc1155_amounts(log);
  const Holding::Standard standard = moved.size() > 0          ? kErc1155
                                     : is_erc721_transfer(log) ? kErc721
                                                               : kErc20;
  const auto* event = std::ranges::find(kBalanceEvents, log.topics[0], &BalanceEvent::topic);
  std::vector<Holding> holdings;
  for (std::size_t item = 0; item < std::max(moved.size(), 1UZ); ++item) {
    std::optional<Uint256> token_id;
    if (standard == kErc721) token_id = Uint256::from_hex(log.topics[3].substr(2));
    if (standard == kErc1155)
      token_id = Uint256::from_hex(moved.ids.substr(item * kWordDigits, kWordDigits));
    for (const std::size_t place : event->owner_places) {
      holdings.push_back(
          {.position = {log.block_number, (log.log_index * kHoldingsPerLog) + std::ssize(holdings)},
           .block_hash = std::string(log.block_hash),
           .block_timestamp = log.block_timestamp,
           .owner = address_in_word(log.topics[place]),
           .contract = std::string(log.address),
           .standard = standard,
           .token_id = token_id,
           .is_transferred = !is_wrapping(log)});
    }
  }
  return holdings;
}

}  // namespace

std::span<const BalanceEvent> balance_events() { return kBalanceEvents; }

ContractCall Holding::question() const {
  const std::string account = fmt::format("{:0>64}", owner.substr(2));
  const std::string id = token_id ? to_hex(token_id->to_big_endian()) : "";
  // ownerOf(uint256), balanceOf(address,uint256) and balanceOf(address).
  std::string data = standard == Standard::kErc721 ? "0x6352211e" + id
                     : token_id                    ? "0x00fdd58e" + account + id
                                                   : "0x70a08231" + account;
  return {position.unit, block_hash, contract, std::move(data), kWordDigits / 2};
}

void Holding::take_answer(const Returned& answer) {
  const bool has_word = answer && answer->size() >= kWordDigits;
  const std::string word = has_word ? answer->substr(0, kWordDigits) : "";
  if (standard != Standard::kErc721) {
    balance = Uint256::from_hex(word);
  } else if (has_word || !answer) {
    // ownerOf reverts once the token is burned.
    balance = Uint256{.limbs = {has_word && address_in_word(word) == owner ? 1U : 0U}};
  }
}

BalanceTable balances_table() {
  BalanceTable table{.logs = raw_logs_table()};
  table.logs.name = "balances";
  table.logs.has_row = touches_balance;
  auto& topics = table.logs.filters.front().topics.emplace_back();
  for (const BalanceEvent& event : kBalanceEvents) topics.emplace_back(event.topic);
  std::ranges::sort(topics);
  return table;
}

std::shared_ptr<arrow::Schema> schema_of(const BalanceTable& /*table*/) {
  return arrow::schema({id_field(), text_field("owner_address"), text_field("contract_address"),
                        wide_field("token_id"), text_field("token_type"), wide_field("balance"),
                        integer_field("block_number"), text_field("block_hash"),
                        integer_field("block_timestamp"), text_field(kOperationColumn)});
}

std::vector<Holding> holdings_in(const BalanceTable& table, const arrow::RecordBatch& logs) {
  std::map<std::pair<std::int64_t, std::string>, Holding> newest;
  const LogRows rows(logs);
  for (std::int64_t row = 0; row < logs.num_rows(); ++row) {
    for (Holding& holding : holdings_in(rows[row])) {
      if (holding.owner == kZeroAddress) continue;
      Holding& kept = newest[{holding.position.unit, id_of(holding)}];
      holding.is_transferred |= kept.is_transferred;
      kept = std::move(holding);
    }
  }
  std::vector holdings(std::from_range, newest | std::views::values | std::views::as_rvalue);
  std::erase_if(holdings, std::not_fn(std::cref(table.is_wanted)));
  std::ranges::sort(holdings, {}, &Holding::position);
  return holdings;
}

Result<Batch> balance_rows(std::span<const Holding> holdings) {
  const std::vector ids(std::from_range, holdings | std::views::transform(id_of));
  auto columns = TRY(gather({
      text_column(ids, std::identity()),
      text_column(holdings, &Holding::owner),
      text_column(holdings, &Holding::contract),
      wide_column(holdings, &Holding::token_id),
      text_column(holdings, &Holding::token_type),
      wide_column(holdings, &Holding::balance),
      integer_column(holdings, [](const Holding& row) { return row.position.unit; }),
      text_column(holdings, &Holding::block_hash),
      integer_column(holdings, &Holding::block_timestamp),
      insert_marks(holdings.size()),
  }));
  return Batch{.rows = arrow::RecordBatch::Make(schema_of(BalanceTable()), std::ssize(holdings),
                                                std::move(columns)),
               .positions{std::from_range, holdings | std::views::transform(&Holding::position)}};
}

}  // namespace penstock::evm
