#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "config/node_context.h"
#include "config/settings.h"
#include "evm/chain/chain.h"

namespace penstock::sources {

// The keys of a dataset source that say how its chain is reached and followed.
std::vector<config::Key> endpoint_keys();

evm::ChainOptions read_tuning(const config::NodeContext& context);

// Gives the sources of a pipeline that read one chain the same pool of endpoints. For one thread.
class SharedChains {
 public:
  explicit SharedChains(std::shared_ptr<http::Transport> transport)
      : transport_(std::move(transport)) {}

  // Reads the chain's endpoints, and adds the keys by which this source speaks for the whole chain.
  evm::Chain::PoolSource join(const config::NodeContext& context, const std::string& prefix);

 private:
  class Shared;

  std::shared_ptr<http::Transport> transport_;
  std::map<std::pair<std::string, std::string>, std::weak_ptr<Shared>> chains_;
};

}  // namespace penstock::sources
