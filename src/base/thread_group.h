#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <stop_token>
#include <thread>
#include <utility>
#include <vector>

#include "base/error.h"

namespace penstock {

// Threads that end together: the first failure asks the rest to stop.
class ThreadGroup {
 public:
  explicit ThreadGroup(std::stop_source stop) : stop_(std::move(stop)) {}

  void start(std::function<Result<>()> work) {
    const std::scoped_lock lock(mutex_);
    ++running_;
    threads_.emplace_back([this, work = std::move(work)] { finish(work()); });
  }

  // True once all have ended; false at the deadline or on `stop`.
  bool wait_until(std::chrono::steady_clock::time_point deadline, std::stop_token stop = {}) {
    std::unique_lock lock(mutex_);
    return changed_.wait_until(lock, stop, deadline, [&] { return running_ == 0; });
  }

  // Waits for all, and returns the first failure.
  Result<> join() {
    threads_.clear();
    return outcome_;
  }

 private:
  void finish(Result<> result) {
    const bool failed = !result && result.error().retry != Retry::kStopped;
    if (failed) stop_.request_stop();
    const std::scoped_lock lock(mutex_);
    if (failed && outcome_) outcome_ = std::move(result);
    --running_;
    changed_.notify_all();
  }

  std::stop_source stop_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  int running_ = 0;
  Result<> outcome_;
  std::vector<std::jthread> threads_;
};

}  // namespace penstock
