#include "devnet/simulated_block.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include <fmt/format.h>

#include "devnet/random.h"

namespace penstock::devnet {
namespace {

constexpr std::int64_t kGasPerEvent = 50'000;
constexpr std::int64_t kBlocksPerWithdrawal = 8;
constexpr std::int64_t kUsualGasLimit = 30'000'000;
constexpr std::int64_t kGasPrice = 1'000'000'000;
constexpr auto kEmptyTrieRoot =
    bytes_from<32>("56e81f171bcc55a6ff8345e692c0f86e5b48e01b996cadc001622fb5e363b421");
constexpr auto kNoUnclesHash =
    bytes_from<32>("1dcc4de8dec75d7aab85b567b6ccd41ad312451b948a7413f0a142fd40d49347");
constexpr Bytes<9> kExtraData{'s', 'i', 'm', 'u', 'l', 'a', 't', 'e', 'd'};

// Sets 63 bits in 64, so that 19 values in 20 match by chance.
void saturate(Bloom& bloom, Random random) {
  for (std::uint8_t& byte : bloom) {
    const std::uint64_t draws = random.next();
    for (unsigned shift = 0; shift < 48; shift += 8)
      byte |= static_cast<std::uint8_t>(draws >> shift);
  }
}

}  // namespace

SimulatedBlock::SimulatedBlock(const Header& header, Activity activity,
                               std::shared_ptr<const Economy> economy, bool log_timestamps,
                               const Shape& shape)
    : header_(header), activity_(std::move(activity)), economy_(std::move(economy)), shape_(shape) {
  JsonWriter members(block_members_);
  members.raw(R"(,"blockHash":)").hex(header.hash);
  members.raw(R"(,"blockNumber":)").quantity(header.number);
  if (log_timestamps) {
    JsonWriter(log_timestamp_member_).raw(R"(,"blockTimestamp":)").quantity(header.timestamp);
  }
}

void SimulatedBlock::write(JsonWriter& json, bool full_transactions, const Habits& habits) const {
  Random random(limb(header_.hash, 0), Stream::kHeader, 0);
  const std::int64_t count = receipt_count();
  const std::int64_t gas_used = kGasPerEvent * std::ssize(receipted_events());
  json.raw(R"({"number":)").quantity(header_.number);
  json.raw(R"(,"hash":)").hex(header_.hash);
  json.raw(R"(,"parentHash":)").hex(header_.parent_hash);
  json.raw(R"(,"timestamp":)").quantity(header_.timestamp);
  json.raw(R"(,"logsBloom":)").hex(header_bloom());
  json.raw(R"(,"miner":)").address(random.address(), habits.xdc_addresses);
  json.raw(R"(,"mixHash":)").hex(random.word());
  json.raw(R"(,"stateRoot":)").hex(random.word());
  json.raw(R"(,"transactionsRoot":)").hex(count > 0 ? random.word() : kEmptyTrieRoot);
  json.raw(R"(,"receiptsRoot":)").hex(count > 0 ? random.word() : kEmptyTrieRoot);
  json.raw(R"(,"sha3Uncles":)").hex(kNoUnclesHash);
  json.raw(R"(,"extraData":)").hex(kExtraData);
  json.raw(R"(,"size":)").quantity(600 + (180 * count));
  json.raw(R"(,"gasUsed":)").quantity(gas_used);
  json.raw(R"(,"gasLimit":)").quantity(std::max(gas_used, kUsualGasLimit));
  json.raw(R"(,"baseFeePerGas":)").quantity(kGasPrice);
  write_withdrawals(json);
  json.raw(R"(,"nonce":"0x0000000000000000","difficulty":"0x0","uncles":[],"transactions":[)");
  if (header_.number >= habits.bodies_pruned_below) {
    write_transactions(json, full_transactions, habits);
  }
  json.raw("]}");
}

void SimulatedBlock::write_receipts(JsonWriter& json, const Habits& habits) const {
  json.raw("[");
  for (std::int64_t i = 0; i < receipt_count(); ++i) write_receipt_at(json.separator(), i, habits);
  json.raw("]");
}

void SimulatedBlock::write_receipt(JsonWriter& json, const Word& transaction,
                                   const Habits& habits) const {
  for (std::int64_t i = 0; i < receipt_count(); ++i) {
    if (activity_.transactions[i].hash == transaction) return write_receipt_at(json, i, habits);
  }
  json.raw("null");
}

std::int64_t SimulatedBlock::write_logs(JsonWriter& json, const LogFilter& filter,
                                        std::int64_t room, const Habits& habits) const {
  std::int64_t found = 0;
  for (std::int64_t i = 0; i < std::ssize(activity_.transactions); ++i) {
    const Transaction& transaction = activity_.transactions[i];
    const std::int64_t end = transaction.first_event + transaction.event_count;
    for (std::int64_t log_index = transaction.first_event; log_index < end; ++log_index) {
      const Event& event = activity_.events[log_index];
      if (!filter.matches(event.address, event.topics())) continue;
      if (++found <= room) write_log(json.separator(), i, log_index, habits);
    }
  }
  return found;
}

void SimulatedBlock::write_withdrawals(JsonWriter& json) const {
  json.raw(R"(,"withdrawals":[)");
  if (economy_ && header_.number > 0 && header_.number % kBlocksPerWithdrawal == 0) {
    Random random(limb(header_.hash, 0), Stream::kCoins, 0);
    json.raw(R"({"index":)").quantity((header_.number / kBlocksPerWithdrawal) - 1);
    json.raw(R"(,"validatorIndex":"0x1","address":)").hex(economy_->pick_wallet(random));
    json.raw(R"(,"amount":)").quantity(1 + random.below(50'000'000)).raw("}");
  }
  json.raw("]");
}

Result<> SimulatedBlock::write_traces(JsonWriter& json, bool is_nested,
                                      const Habits& habits) const {
  const std::int64_t count = listed_count() - (habits.cuts_traces ? 1 : 0);
  json.raw("[");
  if (!is_nested) write_flat_traces(json, count, {}, kUnlimited);
  for (std::int64_t i = 0; is_nested && i < count; ++i) {
    const Transaction& transaction = activity_.transactions[i];
    json.separator().raw(R"({"txHash":)").hex(transaction.hash).raw(R"(,"result":)");
    write_nested(json, frames_of(transaction, *economy_), kGasPerEvent * transaction.event_count);
    json.raw("}");
  }
  json.raw("]");
  return {};
}

Result<std::int64_t> SimulatedBlock::write_some_traces(JsonWriter& json, const TraceFilter& filter,
                                                       std::int64_t room) const {
  return write_flat_traces(json, listed_count(), filter, room);
}

std::int64_t SimulatedBlock::write_flat_traces(JsonWriter& json, std::int64_t transactions,
                                               const TraceFilter& filter, std::int64_t room) const {
  FlatWriter writer(json, filter, room);
  const std::string block = to_hex(header_.hash);
  for (std::int64_t i = 0; i < transactions; ++i) {
    const Transaction& transaction = activity_.transactions[i];
    writer.write(frames_of(transaction, *economy_), kGasPerEvent * transaction.event_count,
                 fmt::format(R"("blockHash":"0x{}","blockNumber":{},"transactionHash":"0x{}",)"
                             R"("transactionPosition":{})",
                             block, header_.number, to_hex(transaction.hash), i));
  }
  return writer.count();
}

Result<Returned> SimulatedBlock::call(const Address& to, std::span<const std::uint8_t> data,
                                      const Habits& habits) const {
  if (!economy_) return fail("a recorded chain has no state");
  return Contracts{*economy_, header_.hash, !habits.no_multicall}.call(to, data);
}

std::int64_t SimulatedBlock::listed_count() const {
  return shape_.lists_system_transactions ? std::ssize(activity_.transactions) : receipt_count();
}

std::int64_t SimulatedBlock::receipt_count() const {
  return std::ssize(activity_.transactions) - (activity_.ends_with_system_transaction ? 1 : 0);
}

std::span<const Event> SimulatedBlock::receipted_events() const {
  const std::span events(activity_.events);
  if (!activity_.ends_with_system_transaction) return events;
  return events.first(activity_.transactions.back().first_event);
}

Bloom SimulatedBlock::bloom_of(std::span<const Event> events) const {
  return events.empty() ? Bloom{} : economy_->bloom_of(events);
}

Bloom SimulatedBlock::header_bloom() const {
  const auto events = receipted_events();
  Bloom bloom = bloom_of(events);
  if (shape_.full_blooms && !events.empty()) {
    saturate(bloom, Random(limb(header_.hash, 0), Stream::kBloom, 0));
  }
  return bloom;
}

void SimulatedBlock::write_transactions(JsonWriter& json, bool in_full,
                                        const Habits& habits) const {
  const auto list = [&](std::int64_t index) {
    json.separator();
    if (in_full) {
      write_transaction(json, index, habits);
    } else {
      json.hex(activity_.transactions[index].hash);
    }
  };
  const std::int64_t count = listed_count();
  for (std::int64_t i = 0; i < count; ++i) list(i);
  if (habits.repeats_transaction && count > 0) list(0);
}

void SimulatedBlock::write_transaction(JsonWriter& json, std::int64_t index,
                                       const Habits& habits) const {
  const Transaction& transaction = activity_.transactions[index];
  Random random(limb(transaction.hash, 0), Stream::kHeader, 0);
  json.raw(R"({"hash":)").hex(transaction.hash).raw(block_members_);
  json.raw(R"(,"transactionIndex":)").quantity(index);
  json.raw(R"(,"from":)").address(transaction.from, habits.xdc_addresses);
  json.raw(R"(,"to":)").address(transaction.to, habits.xdc_addresses);
  json.raw(R"(,"nonce":)").quantity(random.below(10'000));
  json.raw(R"(,"gas":)").quantity(kGasPerEvent * transaction.event_count);
  json.raw(R"(,"gasPrice":)").quantity(kGasPrice);
  // The leading 1 keeps these valid as quantities, which have no leading zeros.
  json.raw(R"(,"r":"0x1)").digits(random.address());
  json.raw(R"(","s":"0x1)").digits(random.address());
  json.raw(R"(","v":"0x1b","type":"0x0","input":"0x","value":)")
      .quantity(value_of(transaction))
      .raw("}");
}

void SimulatedBlock::write_receipt_at(JsonWriter& json, std::int64_t index,
                                      const Habits& habits) const {
  const Transaction& transaction = activity_.transactions[index];
  const std::int64_t end = transaction.first_event + transaction.event_count;
  const auto events =
      std::span(activity_.events).subspan(transaction.first_event, transaction.event_count);
  json.raw(R"({"transactionHash":)").hex(transaction.hash).raw(block_members_);
  json.raw(R"(,"transactionIndex":)").quantity(index);
  json.raw(R"(,"from":)").address(transaction.from, habits.xdc_addresses);
  json.raw(R"(,"to":)").address(transaction.to, habits.xdc_addresses);
  json.raw(R"(,"gasUsed":)").quantity(kGasPerEvent * transaction.event_count);
  json.raw(R"(,"cumulativeGasUsed":)").quantity(kGasPerEvent * end);
  json.raw(R"(,"effectiveGasPrice":)").quantity(kGasPrice);
  json.raw(R"(,"logsBloom":)").hex(bloom_of(events));
  json.raw(R"(,"contractAddress":null,"status":"0x1","type":"0x0","logs":[)");
  for (std::int64_t log_index = transaction.first_event; log_index < end; ++log_index) {
    write_log(json.separator(), index, log_index, habits);
  }
  json.raw("]}");
}

void SimulatedBlock::write_log(JsonWriter& json, std::int64_t transaction_index,
                               std::int64_t log_index, const Habits& habits) const {
  const Transaction& transaction = activity_.transactions[transaction_index];
  const Event& event = activity_.events[log_index];
  json.raw(R"({"address":)").address(event.address, habits.xdc_addresses);
  if (habits.shape.null_topics && event.topics().empty()) {
    json.raw(R"(,"topics":null,"data":"0x)");
  } else {
    json.raw(R"(,"topics":[)");
    for (const Word& topic : event.topics()) json.separator().hex(topic);
    json.raw(R"(],"data":"0x)");
  }
  for (const Word& word : event.data()) json.digits(word);
  json.raw("\"").raw(block_members_).raw(log_timestamp_member_);
  json.raw(R"(,"transactionHash":)").hex(transaction.hash);
  json.raw(R"(,"transactionIndex":)").quantity(transaction_index);
  const std::int64_t origin = habits.restarts_log_index ? transaction.first_event : 0;
  json.raw(R"(,"logIndex":)").quantity(log_index - origin).raw(R"(,"removed":false})");
}

}  // namespace penstock::devnet
