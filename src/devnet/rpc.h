#pragma once

#include <stop_token>
#include <string>

#include "devnet/node.h"

namespace penstock::devnet {

// The reply to a JSON-RPC request or batch; empty if it held only notifications. `stop` cuts a long
// search for logs short.
std::string answer_rpc(Node& node, const std::string& request, std::stop_token stop = {});

}  // namespace penstock::devnet
