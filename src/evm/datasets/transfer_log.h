#pragma once

#include <cstddef>
#include <string_view>

#include "evm/chain/block.h"

// Which logs are token transfers. Any contract can emit any log, so nothing in one is trusted.
namespace penstock::evm {

// ERC-20 and ERC-721 share this one; ERC-721 indexes its token id as a fourth topic.
inline constexpr std::string_view kTransferTopic =
    "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef";
inline constexpr std::string_view kTransferSingleTopic =
    "0xc3d58168c5ae7397731d063d5bbf3d657854427343f4c083240f7aacaa2d0f62";
inline constexpr std::string_view kTransferBatchTopic =
    "0x4a39dc06d4c0dbc64b70af90fd698a233a518aa5d07e595d983b8c0526c8f7fb";

inline constexpr std::size_t kWordDigits = kWordChars - 2;

bool is_address_topic(std::string_view topic);
bool is_erc20_transfer(const EventLog& log);
bool is_erc721_transfer(const EventLog& log);

// What an ERC-1155 log moves: two runs of equally many words, as hex digits without a prefix.
struct TokenAmounts {
  std::string_view ids;
  std::string_view amounts;

  std::size_t size() const { return ids.size() / kWordDigits; }
};

// Empty unless the log is a well-formed TransferSingle or TransferBatch. Takes constant time.
TokenAmounts erc1155_amounts(const EventLog& log);

}  // namespace penstock::evm
