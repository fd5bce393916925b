#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/batch.h"
#include "base/wide/wide_int.h"
#include "evm/calls/contract_calls.h"
#include "evm/datasets/log_table.h"

namespace penstock::evm {

// What one owner has of one token at the end of a block that has touched it.
struct Holding {
  enum class Standard : std::uint8_t { kErc20, kErc721, kErc1155 };
  static constexpr auto kStandardNames =
      std::to_array<std::string_view>({"ERC_20", "ERC_721", "ERC_1155"});

  Position position;  // From the last log that has touched it, whichever others are wanted.
  std::string block_hash;
  std::int64_t block_timestamp = 0;
  std::string owner;
  std::string contract;
  Standard standard = Standard::kErc20;
  std::optional<Uint256> token_id;
  bool is_transferred = false;  // Otherwise it is only wrapped, and may be no token at all.
  std::optional<Uint256> balance;

  std::string_view token_type() const { return kStandardNames[std::to_underlying(standard)]; }
  ContractCall question() const;
  void take_answer(const Returned& answer);
};

// An event that changes balances, and the topics that name their owners.
struct BalanceEvent {
  std::string_view topic;
  std::array<std::size_t, 2> owner_places;
};
std::span<const BalanceEvent> balance_events();

struct BalanceTable {
  LogTable logs;  // Those of the events, as raw logs.
  std::function<bool(const Holding&)> is_wanted = [](const Holding&) { return true; };
};

BalanceTable balances_table();
std::shared_ptr<arrow::Schema> schema_of(const BalanceTable& table);

// From rows of the table's `logs`, in order and without balances.
std::vector<Holding> holdings_in(const BalanceTable& table, const arrow::RecordBatch& logs);
// The batch has no stream.
Result<Batch> balance_rows(std::span<const Holding> holdings);

}  // namespace penstock::evm
