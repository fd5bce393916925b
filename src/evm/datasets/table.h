#pragma once

#include <variant>

#include "evm/datasets/balance_table.h"
#include "evm/datasets/block_table.h"
#include "evm/datasets/log_table.h"
#include "evm/datasets/trace_table.h"

namespace penstock::evm {

// Anything that can be read from a chain.
using Table = std::variant<LogTable, BlockTable, TraceTable, BalanceTable>;

}  // namespace penstock::evm
