#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "evm/datasets/block_table.h"

namespace penstock::evm {

// Where a column of a BlockTable comes from, and how a node writes it.
struct BlockColumn {
  enum class From : std::uint8_t { kBlock, kTransaction, kReceipt };
  enum class Form : std::uint8_t {
    kId,  // A hash, after the name of what it identifies.
    kHash,
    kAddress,
    kHex,
    kHashList,
    kInteger,
    kLength,  // Of an array.
    kWide,
    kDouble,
    kInsertMark,
  };

  std::string_view name;
  Form form;
  From from;
  std::string_view key;
};

std::span<const BlockColumn> columns_of(BlockTable table);

}  // namespace penstock::evm
