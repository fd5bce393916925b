#include "evm/rpc/endpoint_pool.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/duration.h"
#include "base/text/text.h"
#include "evm/chain/networks.h"

namespace penstock::evm {

EndpointPool::EndpointPool(PoolOptions options, std::shared_ptr<http::Transport> transport, Log log)
    : options_(std::move(options)),
      transport_(std::move(transport)),
      log_(std::move(log)),
      health_(options_.endpoints.size()) {
  const auto budget =
      std::make_shared<RequestBudget>(options_.most_in_flight, options_.calls_per_second);
  for (const auto& [url, headers] : options_.endpoints) {
    http::Request request{.url = url, .headers = headers, .timeout = options_.request_timeout};
    for (const auto& header : headers) request.url.also_redact(header.value);
    request.headers.push_back({"Content-Type", "application/json"});
    upstreams_.emplace_back(std::move(request), budget, log_);
  }
}

std::size_t EndpointPool::choose(std::span<const std::size_t> candidates) {
  const std::scoped_lock lock(mutex_);
  if (size() > 1 && !checker_.joinable()) {
    checker_ = std::jthread([this](std::stop_token stop) { check_health(stop); });
  }
  const auto now = Clock::now();
  return std::ranges::min(candidates, {}, [&](std::size_t index) {
    const auto& [rest, found_unfit_at] = health_[index];
    auto trouble = found_unfit_at.value_or(Clock::time_point::min());
    if (rest.lasts_at(now)) {
      trouble = std::max(trouble, rest.began_at());
    }
    if (const auto paused = upstreams_[index].throttle.long_pause_end()) {
      trouble = std::max(trouble, *paused);
    }
    return trouble;
  });
}

void EndpointPool::set_aside(std::size_t index) {
  const std::scoped_lock lock(mutex_);
  health_[index].rest.begin(Clock::now(), options_.health_check_interval);
}

Result<std::int64_t> EndpointPool::check_chain_id(RpcClient& node) {
  Upstream& upstream = node.endpoint().upstream();
  if (const std::scoped_lock lock(mutex_); chain_id_ && upstream.is_verified) return *chain_id_;
  const Reply reply = TRY(node.call({chain_id_call()}));
  const auto* id = std::get_if<std::int64_t>(&reply.answers.front());
  if (id == nullptr) return node.error_for(reply.answers.front(), "its chain id");

  const std::string& origin = node.endpoint().url().origin();
  const auto expected = chain_id_of(options_.prefix);
  if (expected && *id != *expected && !is_development_chain(*id)) {
    return fail(
        fmt::format("{} serves chain id {}, but '{}' is chain id {}", origin, *id, options_.prefix,
                    *expected),
        fmt::format("correct the stored chain, PENSTOCK_RPC_{} or the prefix of dataset_name",
                    ascii_upper(options_.prefix)));
  }
  const std::scoped_lock lock(mutex_);
  if (chain_id_ && *chain_id_ != *id) {
    return fail(fmt::format("{} serves chain id {}, but an earlier endpoint serves {}", origin, *id,
                            *chain_id_),
                fmt::format("list only nodes of one chain, stored or in PENSTOCK_RPC_{}",
                            ascii_upper(options_.prefix)));
  }
  if (!chain_id_ && is_development_chain(*id)) {
    log_.info("{} is a development chain (id {}); reading it as '{}'", origin, *id,
              options_.prefix);
  }
  chain_id_ = *id;
  upstream.is_verified = true;
  return *id;
}

// Lag is measured in time, which means the same on every chain: an endpoint lags if it lacks a
// block that another had one check ago.
void EndpointPool::check_health(std::stop_token stop) {
  std::int64_t earlier_best = -1;
  while (sleep_for(options_.health_check_interval, stop)) {
    std::int64_t best = -1;
    for (std::size_t index = 0; index < size(); ++index) {
      Upstream& upstream = upstreams_[index];
      const auto verdict = head_of(upstream, stop).and_then([&](std::int64_t head) -> Result<> {
        best = std::max(best, head);
        if (head >= earlier_best) return {};
        return fail_for_now(fmt::format("{} lags: it is at block {}, and another endpoint has {}",
                                        upstream.request.url.origin(), head, earlier_best));
      });
      if (stop.stop_requested()) return;
      note_fitness(index, verdict);
    }
    earlier_best = best;
  }
}

Result<std::int64_t> EndpointPool::head_of(Upstream& upstream, std::stop_token stop) {
  Endpoint endpoint(upstream, {});
  RpcClient node(*transport_, endpoint, std::move(stop));
  TRY(check_chain_id(node));
  const Reply reply = TRY(node.call({header_by_tag("latest")}));
  const auto* head = std::get_if<BlockHeader>(&reply.answers.front());
  if (head == nullptr) return node.error_for(reply.answers.front(), "the latest block");
  return head->number;
}

void EndpointPool::note_fitness(std::size_t index, const Result<>& verdict) {
  const std::scoped_lock lock(mutex_);
  auto& found_unfit_at = health_[index].found_unfit_at;
  if (verdict && found_unfit_at) {
    log_.info("{} is healthy again", upstreams_[index].request.url.origin());
  } else if (!verdict && !found_unfit_at) {
    log_.warn("health check: {}", verdict.error().describe());
  }
  found_unfit_at = verdict ? std::nullopt : std::optional(Clock::now());
}

}  // namespace penstock::evm
