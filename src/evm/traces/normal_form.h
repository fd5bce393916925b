#pragma once

#include <expected>
#include <string>

#include "evm/traces/frame.h"
#include "evm/traces/full_block.h"

namespace penstock::evm {

// Gives the block's transactions their frames, in a form that is the same for both shapes and for
// old and new nodes. Fails, and says why, unless the list is all of this very block's.
std::expected<void, std::string> add_traces(TraceList list, FullBlock& block);

// Some nodes count a transaction's intrinsic gas in its top frame, and some do not. If this one
// does not, `count_all_gas` needs the receipts.
bool lacks_intrinsic_gas(const FullBlock& block);
void count_all_gas(FullBlock& block);

}  // namespace penstock::evm
