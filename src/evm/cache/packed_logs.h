#pragma once

#include <memory_resource>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "evm/chain/block.h"

// Tables of logs keep the logs. They are smaller than rows, and serve other filters and tables too.
namespace penstock::evm {

// Overwrites `out`. Several results may be joined, and then unpack as one.
void pack_logs(std::span<const EventLog> logs, std::string& out);
// The logs point into `content` and `store`.
Result<std::vector<EventLog>> unpack_logs(std::string_view content,
                                          std::pmr::memory_resource& store);

}  // namespace penstock::evm
