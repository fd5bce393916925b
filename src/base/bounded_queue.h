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

  // Waits for room. False if the queue is closed or `stop` is requested first.
  bool push(T item, std::size_t weight, std::stop_token stop) {
    std::unique_lock lock(mutex_);
    if (!changed_.wait(lock, stop, [&] { return takes(weight); }) || closed_) return false;
    add(std::move(item), weight);
    return true;
  }

  // The same, but also false at the deadline. The item is moved only if it is taken.
  bool push_until(Clock::time_point deadline, T& item, std::size_t weight, std::stop_token stop) {
    std::unique_lock lock(mutex_);
    const auto ready = [&] { return takes(weight); };
    if (!changed_.wait_until(lock, stop, deadline, ready) || closed_) return false;
    add(std::move(item), weight);
    return true;
  }

  // Waits for an item. Empty once the queue is drained, at the deadline, or on `stop`.
  std::optional<T> pop(std::stop_token stop, std::optional<Clock::time_point> deadline = {}) {
    std::unique_lock lock(mutex_);
    const auto ready = [&] { return closed_ || !items_.empty(); };
    if (deadline) {
      changed_.wait_until(lock, stop, *deadline, ready);
    } else {
      changed_.wait(lock, stop, ready);
    }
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
  bool takes(std::size_t weight) const {
    return closed_ || items_.empty() || weight_ + weight <= capacity_;
  }

  void add(T item, std::size_t weight) {
    items_.emplace_back(std::move(item), weight);
    weight_ += weight;
    changed_.notify_all();
  }

  std::size_t capacity_;
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::pair<T, std::size_t>> items_;
  std::size_t weight_ = 0;
  bool closed_ = false;
};

}  // namespace penstock
