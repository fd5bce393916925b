#pragma once

#include <string_view>
#include <vector>

#include "config/node_context.h"
#include "config/settings.h"
#include "evm/chain.h"

namespace penstock::sources {

// The keys of a dataset source that say how its chain is reached and followed.
std::vector<config::Key> endpoint_keys();

std::vector<http::Url> read_endpoints(const config::NodeContext& context, std::string_view prefix);
evm::ChainOptions read_tuning(const config::NodeContext& context);

}  // namespace penstock::sources
