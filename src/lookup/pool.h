#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <utility>
#include <vector>

#include "base/error.h"

namespace penstock::lookup {

// Lends each of its items to one thread at a time, the one last returned first.
template <class T>
class Pool {
 public:
  using Loan = std::unique_ptr<T, std::function<void(T*)>>;

  void add(std::unique_ptr<T> item) {
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(item));
    returned_.notify_all();
  }

  // Waits for an item.
  Result<Loan> borrow(std::stop_token stop) {
    std::unique_lock lock(mutex_);
    if (!returned_.wait(lock, stop, [&] { return !idle_.empty(); })) return stopped();
    Loan loan(idle_.back().release(), [this](T* item) { add(std::unique_ptr<T>(item)); });
    idle_.pop_back();
    return loan;
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any returned_;
  std::vector<std::unique_ptr<T>> idle_;
};

}  // namespace penstock::lookup
