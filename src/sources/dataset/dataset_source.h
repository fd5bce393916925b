#pragma once

#include <memory>

#include "connector/node_types.h"
#include "http/transport.h"

namespace penstock::sources {

// `type: dataset`: the logs, blocks, traces and so on of an EVM chain, read over JSON-RPC.
connector::SourceType dataset_source();

// The same, with its requests sent through `transport`.
connector::SourceType dataset_source_over(std::shared_ptr<http::Transport> transport);

}  // namespace penstock::sources
