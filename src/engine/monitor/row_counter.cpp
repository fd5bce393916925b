#include "engine/monitor/row_counter.h"

#include <algorithm>

#include <arrow/record_batch.h>

#include "base/text/json.h"

namespace penstock::engine {
namespace {

constexpr std::chrono::seconds kWatchLasts{3};
// So few that turning them into text costs the pipeline nothing that can be measured.
constexpr std::int64_t kRowsPerSecond = 20;
constexpr std::size_t kMostKept = 100;
constexpr std::size_t kMostRowBytes = std::size_t{256} << 10U;

}  // namespace

void RowCounter::count(const Batch& batch) {
  rows_ += batch.size();
  const auto now = Clock::now();
  const std::scoped_lock lock(mutex_);
  if (now > watched_until_) return;
  if (now - budget_renewed_ >= std::chrono::seconds(1)) {
    budget_renewed_ = now;
    budget_ = kRowsPerSecond;
  }
  const std::int64_t taken = std::min(budget_, batch.size());
  budget_ -= taken;
  for (std::int64_t i = 0; i < taken; ++i) {
    std::string row;
    append_json_row(row, *batch.rows, i * batch.size() / taken);
    if (row.size() > kMostRowBytes) continue;
    if (kept_.size() == kMostKept) kept_.pop_front();
    kept_.push_back(std::move(row));
    ++total_kept_;
  }
}

RowCounter::Sample RowCounter::sample(std::uint64_t from) {
  const auto now = Clock::now();
  const std::scoped_lock lock(mutex_);
  if (now > watched_until_) kept_.clear();
  watched_until_ = now + kWatchLasts;
  const auto count =
      std::min<std::uint64_t>(kept_.size(), total_kept_ - std::min(from, total_kept_));
  return {{kept_.end() - static_cast<std::ptrdiff_t>(count), kept_.end()}, total_kept_};
}

}  // namespace penstock::engine
