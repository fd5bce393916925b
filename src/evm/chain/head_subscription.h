#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>

#include "base/log.h"
#include "evm/chain/head_watch.h"
#include "evm/rpc/traffic.h"
#include "http/transport.h"

namespace penstock::evm {

// Passes a node's `newHeads` on to its HeadWatch. Safe to call from several threads.
class HeadSubscription {
 public:
  HeadSubscription(HeadWatch& heads, Traffic& traffic, Log log)
      : heads_(heads), traffic_(traffic), log_(std::move(log)) {}

  // To be called between polls. Subscribes, and again if the socket has ended or blocks pass
  // unannounced, ever more rarely while that does not help. It does not wait.
  void keep_up(http::Transport& transport, const http::Request& blank);
  // When that call would subscribe again.
  HeadPoll::Clock::time_point next_attempt() const;

 private:
  using Clock = HeadPoll::Clock;

  static constexpr Clock::duration kFirstPatience = std::chrono::seconds(2);
  static constexpr Clock::time_point kNever = Clock::time_point::max();

  void hear(std::optional<std::string_view> message);

  HeadWatch& heads_;
  Traffic& traffic_;
  Log log_;
  // The listener takes no lock but the HeadWatch's.
  std::atomic<bool> has_heard_ = false;  // Since the last call.
  std::atomic<std::int64_t> last_block_heard_ = -1;
  std::atomic<Clock::time_point> ended_at_ = kNever;
  std::atomic<Clock::time_point> doubted_at_ = kNever;
  std::atomic<Clock::duration> patience_ = kFirstPatience;
  std::mutex mutex_;
  Clock::time_point began_at_;
  bool has_warned_ = false;
  std::unique_ptr<http::Pending> socket_;  // Last, so that it falls silent before the rest goes.
};

}  // namespace penstock::evm
