#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "evm/chain/ancestry.h"
#include "evm/rpc/cooldown.h"
#include "evm/rpc/rpc_client.h"
#include "evm/rpc/upstream.h"

namespace penstock::evm {

struct PoolOptions {
  struct Address {
    http::Url url;
    std::vector<http::Header> headers;
  };

  std::string prefix;
  std::vector<Address> endpoints;  // In the order of preference.
  std::optional<std::size_t> calls_per_second;
  std::size_t most_in_flight = 16;
  std::chrono::milliseconds request_timeout{60'000};
  std::chrono::milliseconds health_check_interval{15'000};
};

// The endpoints of one chain and their health, which all its sources in a pipeline share. Safe to
// call from several threads.
class EndpointPool {
 public:
  EndpointPool(PoolOptions options, std::shared_ptr<http::Transport> transport, Log log);

  const PoolOptions& options() const { return options_; }
  http::Transport& transport() const { return *transport_; }
  Ancestry& ancestry() { return ancestry_; }
  std::size_t size() const { return upstreams_.size(); }
  Upstream& upstream(std::size_t index) { return upstreams_[index]; }

  // The first healthy one of `candidates`, or else the one whose trouble is longest ago.
  std::size_t choose(std::span<const std::size_t> candidates);
  // After a passing fault.
  void set_aside(std::size_t index);
  // The chain's id, once the node has been found to serve it. Asks each node once.
  Result<std::int64_t> check_chain_id(RpcClient& node);

 private:
  using Clock = std::chrono::steady_clock;

  struct Health {
    Cooldown rest;
    std::optional<Clock::time_point> found_unfit_at;  // By the last check.
  };

  void check_health(std::stop_token stop);
  Result<std::int64_t> head_of(Upstream& upstream, std::stop_token stop);
  void note_fitness(std::size_t index, const Result<>& verdict);

  PoolOptions options_;
  std::shared_ptr<http::Transport> transport_;
  Log log_;
  std::deque<Upstream> upstreams_;
  Ancestry ancestry_;
  std::mutex mutex_;
  std::vector<Health> health_;
  std::optional<std::int64_t> chain_id_;
  std::jthread checker_;  // Last, so that it ends before the rest goes.
};

}  // namespace penstock::evm
