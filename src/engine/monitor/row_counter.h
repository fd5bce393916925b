#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/batch.h"

namespace penstock::engine {

// Counts the rows that leave one node, and while someone is looking keeps a few of them. Safe to
// call from several threads.
class RowCounter {
 public:
  struct Sample {
    std::vector<std::string> rows;  // JSON objects, oldest first.
    std::uint64_t next = 0;         // Pass it to the next call.
  };

  void count(const Batch& batch);
  std::int64_t rows() const { return rows_; }

  // The kept rows that an earlier call did not give. Rows are kept for some seconds after a call.
  Sample sample(std::uint64_t from);

 private:
  using Clock = std::chrono::steady_clock;

  std::atomic<std::int64_t> rows_ = 0;
  std::mutex mutex_;
  Clock::time_point watched_until_;
  Clock::time_point budget_renewed_;
  std::int64_t budget_ = 0;  // How many more rows may be kept this second.
  std::deque<std::string> kept_;
  std::uint64_t total_kept_ = 0;
};

}  // namespace penstock::engine
