#pragma once

#include <cstdint>
#include <expected>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/wide/wide_int.h"
#include "evm/chain/block.h"
#include "evm/traces/frame.h"

namespace penstock::evm {

inline constexpr std::string_view kZeroAddress = "0x0000000000000000000000000000000000000000";

// What a receipt says about money.
struct Outcome {
  std::optional<bool> has_succeeded;  // Receipts from before Byzantium do not say.
  std::int64_t gas_used = 0;
  Uint256 gas_price;
  Uint256 blob_fee;
  std::optional<Uint256> l1_fee;  // These two are a rollup's.
  Uint256 operator_fee;
};

struct Transaction {
  static constexpr std::int64_t kBlobType = 3;
  static constexpr std::int64_t kDepositType = 0x7e;  // The OP Stack's.

  std::string hash;
  std::int64_t index = 0;
  std::int64_t type = 0;
  std::string from;
  std::string to;  // Empty if it creates a contract.
  Uint256 value;
  Uint256 mint;
  Uint256 gas_price;
  std::optional<std::int64_t> gas;
  std::optional<Outcome> outcome;  // Once its receipt is read,
  std::vector<Frame> frames;       // and its traces.

  // Such as Polygon's state sync, which a block may list although nodes do not trace it.
  bool is_system() const { return from == kZeroAddress && gas == 0; }
};

// Coins that a block gives to an account outside of any transaction.
struct Payout {
  std::string kind;  // Of a reward.
  std::string recipient;
  Uint256 amount;

  auto operator<=>(const Payout&) const = default;
};

// A block, with whatever has been read of what happened in it.
struct FullBlock {
  BlockHeader header;  // Lists the transactions that have receipts, if they were asked for whole.
  std::string miner;
  Uint256 base_fee;
  std::size_t uncles = 0;
  bool is_after_cancun = false;  // Only a contract's own transaction can destroy it (EIP-6780).
  std::vector<Transaction> transactions;
  std::vector<Payout> withdrawals;
  std::vector<Payout> rewards;  // Sorted.
};

// Reuses its buffers. Its errors say what is malformed, without quoting the reply. For one thread.
class FullBlockParser {
 public:
  FullBlockParser();
  ~FullBlockParser();

  std::expected<FullBlock, std::string> read_block(std::string_view json, bool with_transactions);
  std::expected<Outcome, std::string> read_receipt(std::string_view json, const Transaction& of);

  struct Uncle {
    std::int64_t number = 0;
    std::string miner;
  };
  std::expected<Uncle, std::string> read_uncle(std::string_view json);

  // From an answer to trace_filter: each entry's block.
  std::expected<std::vector<std::int64_t>, std::string> read_block_numbers(std::string_view json);

 private:
  struct Buffers;
  std::unique_ptr<Buffers> buffers_;
};

}  // namespace penstock::evm
