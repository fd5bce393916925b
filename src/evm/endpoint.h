#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>

#include "evm/log_memory.h"
#include "http/url.h"

namespace penstock::evm {

// How much to ask of a node at once.
struct Load {
  std::size_t batch_calls = 100;
  std::size_t requests = 4;
};

// One node's address and what has been learnt of it. It outlives readers, so that a reopened one
// does not repeat what made the last one fail. Safe to call from several threads.
//
// Each rate limit lightens the load and spaces requests further apart, and only finished work eases
// that again. So however many requests a step needs, they end up slow enough to all pass.
class Endpoint {
 public:
  struct Facts {
    std::optional<std::int64_t> chain_id;  // Set once it has been accepted.
    bool has_finalized_tag = false;
    LogMemory logs;
  };

  Endpoint(http::Url url, Load most) : url_(std::move(url)), most_(most), load_(most) {}

  const http::Url& url() const { return url_; }
  Load load() const;
  Facts facts() const;
  template <class Change>
  void learn(Change change) {
    const std::scoped_lock lock(mutex_);
    change(facts_);
  }

  // Books the next request, and says how long it must wait.
  std::chrono::milliseconds book_request();
  void rate_limited(std::chrono::milliseconds stated_delay);
  // Uses smaller batches for a while.
  void lighten_batches(std::size_t calls);
  // Never sends a larger batch again.
  void limit_batches(std::size_t calls);
  void made_progress();

 private:
  using Clock = std::chrono::steady_clock;

  http::Url url_;
  mutable std::mutex mutex_;
  Facts facts_;
  Load most_;
  Load load_;
  std::chrono::milliseconds spacing_{0};
  Clock::time_point next_request_;
};

}  // namespace penstock::evm
