#pragma once

// Reads the two shapes of a block's traces, for ReplyParser. Both throw if one is malformed.

#include "evm/rpc/json_values.h"
#include "evm/traces/frame.h"

namespace penstock::evm {

// From debug_traceBlockByHash with callTracer: nested frames for each transaction.
TraceList read_call_frames(json::array entries, const HexReader& hex);
// From trace_block: one list, in any order. Each tree must be whole.
TraceList read_flat_traces(json::array entries, const HexReader& hex);

}  // namespace penstock::evm
