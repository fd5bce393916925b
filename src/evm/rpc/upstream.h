#pragma once

#include <atomic>
#include <memory>

#include "evm/chain/block_times.h"
#include "evm/chain/head_subscription.h"
#include "evm/chain/head_watch.h"
#include "evm/rpc/request_budget.h"
#include "evm/rpc/spare_rate.h"
#include "evm/rpc/throttle.h"
#include "evm/rpc/traffic.h"
#include "http/transport.h"

namespace penstock::evm {

// One node, as all sources of its chain share it.
struct Upstream {
  Upstream(http::Request blank_request, std::shared_ptr<RequestBudget> chain_budget, Log chain_log)
      : request(std::move(blank_request)),
        budget(std::move(chain_budget)),
        log(std::move(chain_log)),
        throttle(log),
        background_throttle(Log()),
        spare_rate(budget->rate()) {}

  const http::Request request;  // All but the body.
  const std::shared_ptr<RequestBudget> budget;
  const Log log;
  Throttle throttle;
  Throttle background_throttle;  // So that its refusals never pause live requests.
  SpareRate spare_rate;
  Traffic traffic;
  HeadWatch heads;
  HeadSubscription subscription{heads, traffic, log};
  BlockTimes block_times;
  std::atomic<std::int64_t> last_id = 0;
  std::atomic<std::size_t> largest_batch_served = 1;
  std::atomic<int> batches_failed = 0;    // As a whole, in a row.
  std::atomic<unsigned> detours = 0;      // How often receipts had to stand in for eth_getLogs.
  std::atomic<bool> is_verified = false;  // Its chain id has been accepted.
};

}  // namespace penstock::evm
