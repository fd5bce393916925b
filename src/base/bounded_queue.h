#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <mutex>
#include <optional>
#include <stop_token>
#include <utility>

namespace penstock {

// A queue between threads that holds at most `capacity` in total weight, so that a slow consumer
// slows its producers. An item heavier than the capacity passes alone.
template <class T>
class BoundedQueue {
 public:
  using Clock = std::chrono::steady_clock;

  explicit BoundedQueue(std::size_t capacity) : capacity_(capacity) {}

  // Waits for room, and moves the item only if there is. False at the deadline, on `stop`, or if
  // the queue is closed.
  bool push(T& item, std::size_t weight, std::stop_token stop,
            std::optional<Clock::time_point> deadline = {}) {
    std::unique_lock lock(mutex_);
    const auto has_room = [&] {
      return closed_ || items_.empty() || weight_ + weight <= capacity_;
    };
    if (!wait(lock, stop, deadline, has_room) || closed_) return false;
    items_.emplace_back(std::move(item), weight);
    weight_ += weight;
    changed_.notify_all();
    return true;
  }

  // Waits for an item. Empty once the queue is drained, at the deadline, or on `stop`.
  std::optional<T> pop(std::stop_token stop, std::optional<Clock::time_point> deadline = {}) {
    std::unique_lock lock(mutex_);
    wait(lock, stop, deadline, [&] { return closed_ || !items_.empty(); });
    if (items_.empty() || stop.stop_requested()) return std::nullopt;
    auto [item, weight] = std::move(items_.front());
    items_.pop_front();
    weight_ -= weight;
    changed_.notify_all();
    return std::move(item);
  }

  // Refuses further items; those already queued can still be popped.
  void close() {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    changed_.notify_all();
  }

  bool empty() const {
    const std::scoped_lock lock(mutex_);
    return items_.empty();
  }

  bool is_closed() const {
    const std::scoped_lock lock(mutex_);
    return closed_;
  }

  bool drained() const {
    const std::scoped_lock lock(mutex_);
    return closed_ && items_.empty();
  }

 private:
  bool wait(std::unique_lock<std::mutex>& lock, std::stop_token stop,
            std::optional<Clock::time_point> deadline, auto is_ready) {
    return deadline ? changed_.wait_until(lock, stop, *deadline, is_ready)
                    : changed_.wait(lock, stop, is_ready);
  }

  std::size_t capacity_;
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::pair<T, std::size_t>> items_;
  std::size_t weight_ = 0;
  bool closed_ = false;
};

}  // namespace penstock
