#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <type_traits>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "evm/ancestry.h"
#include "evm/rpc_client.h"

namespace penstock::evm {

struct ChainOptions {
  std::string prefix;
  std::vector<http::Url> endpoints;
  Load load;
  std::chrono::milliseconds poll_interval{250};
  std::int64_t finality_depth = 256;  // For nodes without the `finalized` tag.
  std::int64_t confirmations = 0;
};

// How far a chain has come.
struct Tips {
  BlockHeader head;
  std::int64_t final_block = -1;
  std::string final_hash;  // Empty if finality comes from a depth.
};

// What all readers of one chain share. Safe to call from several threads.
class Chain {
 public:
  Chain(ChainOptions options, std::shared_ptr<http::Transport> transport, Log log);

  const ChainOptions& options() const { return options_; }
  Ancestry& ancestry() { return ancestry_; }

  // Runs `work` against one endpoint whose chain id has been checked, so that it never mixes two
  // providers' answers. After a passing fault, the next run gets the next endpoint.
  template <class Work>
  std::invoke_result_t<Work&, RpcClient&> with_node(std::stop_token stop, Work work) {
    if (endpoints_.empty()) return fail("no endpoint is set");
    const std::size_t index = current_endpoint();
    RpcClient node(*transport_, endpoints_[index], std::move(stop));
    auto result = check_chain_id(node).and_then([&] { return work(node); });
    if (result) {
      node.endpoint().made_progress();
    } else if (result.error().retry == Retry::kBackoff) {
      leave_endpoint(index);
    }
    return result;
  }

  // Asks for the head and, if `with_finality`, for the newest final block. Finality that is not
  // asked for, or that the node withholds for once, is carried over from `before`.
  Result<Tips> read_tips(RpcClient& node, const Tips& before = {}, bool with_finality = true) const;

 private:
  std::size_t current_endpoint();
  void leave_endpoint(std::size_t index);
  Result<> check_chain_id(RpcClient& node);

  ChainOptions options_;
  std::shared_ptr<http::Transport> transport_;
  Log log_;
  std::deque<Endpoint> endpoints_;
  Ancestry ancestry_;
  std::mutex mutex_;
  std::size_t current_ = 0;
  std::optional<std::int64_t> chain_id_;
};

}  // namespace penstock::evm
