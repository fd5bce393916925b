#include "evm/datasets/transfer_log.h"

#include <charconv>
#include <optional>

#include "base/text/lanes.h"

namespace penstock::evm {
namespace {

// Its logs only mirror transfers of the native coin (EIP-7708), and no token has this address.
constexpr std::string_view kSystemAddress = "0xfffffffffffffffffffffffffffffffffffffffe";

bool has_parties(const EventLog& log, std::size_t sender_place) {
  return is_address_topic(log.topics[sender_place]) &&
         is_address_topic(log.topics[sender_place + 1]);
}

// The word that starts at digit `at`, if it is there and at most `most`.
std::optional<std::size_t> number_at(std::string_view digits, std::size_t at, std::size_t most) {
  if (at + kWordDigits > digits.size()) return std::nullopt;
  const std::string_view word = digits.substr(at, kWordDigits);
  std::size_t number = 0;
  const auto read = std::from_chars(word.begin(), word.end(), number, 16);
  if (read.ec != std::errc{} || number > most) return std::nullopt;
  return number;
}

// The elements of the uint256[] that is argument number `argument`; empty if they are not all
// there.
std::string_view word_array(std::string_view digits, std::size_t argument) {
  const auto offset = number_at(digits, argument * kWordDigits, digits.size());
  if (!offset) return {};
  const auto length = number_at(digits, 2 * *offset, digits.size());
  if (!length) return {};
  const std::string_view rest = digits.substr((2 * *offset) + kWordDigits);
  if (*length > rest.size() / kWordDigits) return {};
  return rest.substr(0, *length * kWordDigits);
}

}  // namespace

// A node is asked for an address as a zero-padded topic. Were other paddings accepted, the rows
// would depend on whether it was asked.
bool is_address_topic(std::string_view topic) {
  constexpr std::string_view kPadding = "0x000000000000000000000000";
  return lanes::equal(topic.substr(0, kPadding.size()), kPadding);
}

bool is_erc20_transfer(const EventLog& log) {
  return log.topic_count == 3 && lanes::equal(log.topics[0], kTransferTopic) &&
         log.data.size() >= kWordChars && has_parties(log, 1) && log.address != kSystemAddress;
}

bool is_erc721_transfer(const EventLog& log) {
  return log.topic_count == 4 && lanes::equal(log.topics[0], kTransferTopic) && has_parties(log, 1);
}

TokenAmounts erc1155_amounts(const EventLog& log) {
  if (log.topic_count != 4 || !has_parties(log, 2) || log.data.size() < kWordChars + kWordDigits) {
    return {};
  }
  const std::string_view digits = log.data.substr(2);
  if (log.topics[0] == kTransferSingleTopic) {
    return {digits.substr(0, kWordDigits), digits.substr(kWordDigits, kWordDigits)};
  }
  if (log.topics[0] != kTransferBatchTopic) return {};
  const TokenAmounts batch{word_array(digits, 0), word_array(digits, 1)};
  return batch.ids.size() == batch.amounts.size() ? batch : TokenAmounts{};
}

}  // namespace penstock::evm
