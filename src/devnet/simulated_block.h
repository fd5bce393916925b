#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "devnet/chain.h"
#include "devnet/economy.h"

namespace penstock::devnet {

struct Header {
  std::int64_t number = 0;
  std::int64_t timestamp = 0;
  Word hash{};
  Word parent_hash{};
};

// Writes simulated activity in a node's JSON. Roots, gas and signatures have the right form only.
class SimulatedBlock final : public Block {
 public:
  // A block with no transactions.
  explicit SimulatedBlock(const Header& header) : header_(header) {}
  SimulatedBlock(const Header& header, Activity activity, std::shared_ptr<const Economy> economy,
                 bool log_timestamps);

  void write(JsonWriter& json, bool full_transactions) const override;
  void write_receipts(JsonWriter& json) const override;
  std::int64_t write_logs(JsonWriter& json, const LogFilter& filter) const override;

 private:
  Bloom bloom_of(std::span<const Event> events) const;
  void write_transaction(JsonWriter& json, std::int64_t index) const;
  void write_receipt(JsonWriter& json, std::int64_t index) const;
  void write_log(JsonWriter& json, std::int64_t transaction_index, std::int64_t log_index) const;

  Header header_;
  Activity activity_;
  std::shared_ptr<const Economy> economy_;
  // JSON members that every transaction, receipt and log of the block repeats.
  std::string block_members_;
  std::string log_timestamp_member_;
};

}  // namespace penstock::devnet
