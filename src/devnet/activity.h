#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <iterator>
#include <span>
#include <vector>

#include "devnet/bytes.h"

namespace penstock::devnet {

inline constexpr auto kTransferTopic =
    bytes_from<32>("ddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef");
inline constexpr auto kApprovalTopic =
    bytes_from<32>("8c5be1e5ebec7d5bd14f71427d1e84f3dd0314c0f7b2291e5b200ac8c7c3b925");
inline constexpr auto kSwapTopic =
    bytes_from<32>("c42079f94a6350d7e6235f29174924f928cc2ac818eb64fed8004e115fbcca67");

struct Event {
  Address address;
  std::uint8_t topic_count = 0;
  std::uint8_t data_word_count = 0;
  std::array<Word, 4> topic_slots;
  std::array<Word, 8> data_slots;

  std::span<const Word> topics() const { return {topic_slots.data(), topic_count}; }
  std::span<const Word> data() const { return {data_slots.data(), data_word_count}; }
};

struct Transaction {
  Word hash;
  Address from;
  Address to;
  // Its events, as a range of the block's.
  std::int64_t first_event = 0;
  std::int64_t event_count = 0;
};

// What happens in one block. An event's place here is its log index.
struct Activity {
  std::vector<Transaction> transactions;
  std::vector<Event> events;
  bool ends_with_system_transaction = false;

  void begin_transaction(const Word& hash, const Address& from, const Address& to) {
    transactions.push_back(
        {.hash = hash, .from = from, .to = to, .first_event = std::ssize(events)});
  }

  // Adds an event to the last transaction.
  void emit(const Address& address, std::span<const Word> topics, std::span<const Word> data) {
    Event& event = events.emplace_back();
    event.address = address;
    event.topic_count = static_cast<std::uint8_t>(topics.size());
    event.data_word_count = static_cast<std::uint8_t>(data.size());
    std::ranges::copy(topics, event.topic_slots.begin());
    std::ranges::copy(data, event.data_slots.begin());
    ++transactions.back().event_count;
  }
};

}  // namespace penstock::devnet
