#pragma once

#include <stop_token>

#include "devnet/node.h"
#include "http/server.h"

namespace penstock::devnet {

// The reply to a JSON-RPC request or batch; its body is empty if that held only notifications. The
// path /truth is spared the node's habits. `stop` cuts a long search for logs short.
http::Server::Answer answer_rpc(Node& node, const http::Server::Question& question,
                                std::stop_token stop = {});

}  // namespace penstock::devnet
