#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "devnet/chain.h"
#include "devnet/economy.h"

namespace penstock::devnet {

// Writes simulated activity in a node's JSON. Roots, gas and signatures have the right form only.
class SimulatedBlock final : public Block {
 public:
  // A block with no transactions.
  explicit SimulatedBlock(const Header& header) : header_(header) {}
  SimulatedBlock(const Header& header, Activity activity, std::shared_ptr<const Economy> economy,
                 bool log_timestamps, const Shape& shape);

  const Header& header() const override { return header_; }

  void write(JsonWriter& json, bool full_transactions, const Habits& habits) const override;
  void write_receipts(JsonWriter& json, const Habits& habits) const override;
  void write_receipt(JsonWriter& json, const Word& transaction,
                     const Habits& habits) const override;
  Result<> write_traces(JsonWriter& json, bool is_nested, const Habits& habits) const override;
  Result<std::int64_t> write_some_traces(JsonWriter& json, const TraceFilter& filter,
                                         std::int64_t room) const override;
  Result<Returned> call(const Address& to, std::span<const std::uint8_t> data,
                        const Habits& habits) const override;
  std::int64_t write_logs(JsonWriter& json, const LogFilter& filter, std::int64_t room,
                          const Habits& habits) const override;

 private:
  // A system transaction has no receipt, and counts in neither bloom nor gas.
  std::int64_t receipt_count() const;
  std::int64_t listed_count() const;
  std::int64_t write_flat_traces(JsonWriter& json, std::int64_t transactions,
                                 const TraceFilter& filter, std::int64_t room) const;
  void write_withdrawals(JsonWriter& json) const;
  std::span<const Event> receipted_events() const;

  Bloom bloom_of(std::span<const Event> events) const;
  Bloom header_bloom() const;
  void write_transactions(JsonWriter& json, bool in_full, const Habits& habits) const;
  void write_transaction(JsonWriter& json, std::int64_t index, const Habits& habits) const;
  void write_receipt_at(JsonWriter& json, std::int64_t index, const Habits& habits) const;
  void write_log(JsonWriter& json, std::int64_t transaction_index, std::int64_t log_index,
                 const Habits& habits) const;

  Header header_;
  Activity activity_;
  std::shared_ptr<const Economy> economy_;
  Shape shape_;
  // JSON members that every transaction, receipt and log of the block repeats.
  std::string block_members_;
  std::string log_timestamp_member_;
};

}  // namespace penstock::devnet
