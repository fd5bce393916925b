#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>

#include "evm/logs/log_memory.h"
#include "evm/rpc/track_record.h"
#include "evm/rpc/upstream.h"
#include "evm/traces/frame.h"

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
    TrackRecord record;
    std::optional<TraceMethod> trace_method;  // The last that has worked.
    bool lacks_trace_filter = false;
    struct Multicall {
      bool has_worked = false;
      int failures = 0;  // In a row.
      std::int64_t useless_through = -1;
    };
    std::array<Multicall, 2> multicalls;  // For each way to use Multicall3.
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
  // Returns how often this has now happened at `block`.
  int count(LogMemory::Setback setback, std::int64_t block);
  // From the allowance for checks.
  void spend(Cost cost);

  // Sends one request at a time for a while.
  void lighten_requests();
  // Uses smaller batches for a while.
  void lighten_batches(std::size_t calls);
  // Never sends a larger batch again.
  void limit_batches(std::size_t calls);
  // `after_split` says that a larger one has just failed as a whole. The more often that happens,
  // the longer batches stay as small as they are.
  void served_batch(std::size_t calls, bool after_split);
  void made_progress();

 private:
  Upstream* upstream_;
  mutable std::mutex mutex_;
  Facts facts_;
  Load most_;
  Load load_;
  int splits_ = 0;  // Since a batch was served that was larger than any before.
  int steps_without_growth_ = 0;
};

}  // namespace penstock::evm
