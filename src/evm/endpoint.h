#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>

#include "evm/log_memory.h"
#include "evm/upstream.h"

namespace penstock::evm {

// How much to ask of a node at once.
struct Load {
  std::size_t batch_calls = 100;
  std::size_t requests = 4;
};

// What one source has learnt of a node. It outlives readers, so that a reopened one does not repeat
// what made the last one fail. Safe to call from several threads.
class Endpoint {
 public:
  struct Facts {
    std::optional<std::int64_t> chain_id;  // Set once it has been accepted.
    LogMemory logs;
  };

  Endpoint(Upstream& upstream, Load most) : upstream_(&upstream), most_(most), load_(most) {}

  Upstream& upstream() const { return *upstream_; }
  const http::Url& url() const { return upstream_->request.url; }
  Load load() const;
  Facts facts() const;
  template <class Change>
  void learn(Change change) {
    const std::scoped_lock lock(mutex_);
    change(facts_);
  }

  // Sends one request at a time for a while.
  void lighten_requests();
  // Uses smaller batches for a while.
  void lighten_batches(std::size_t calls);
  // Never sends a larger batch again.
  void limit_batches(std::size_t calls);
  void made_progress();

 private:
  Upstream* upstream_;
  mutable std::mutex mutex_;
  Facts facts_;
  Load most_;
  Load load_;
};

}  // namespace penstock::evm
