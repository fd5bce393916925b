#include "engine/monitor/key_counter.h"

namespace penstock::engine {
namespace {

constexpr std::chrono::seconds kFreshFor{2};
constexpr std::chrono::milliseconds kLongestWait{200};

}  // namespace

KeyCounter::KeyCounter(std::span<const TableNode> tables)
    : tables_(tables), thread_([this](std::stop_token stop) { count_when_asked(stop); }) {}

KeyCounter::Counts KeyCounter::counts() {
  std::unique_lock lock(mutex_);
  if (!is_asked_ && (!counted_at_ || Clock::now() - *counted_at_ > kFreshFor)) {
    is_asked_ = true;
    changed_.notify_all();
    changed_.wait_for(lock, kLongestWait, [&] { return !is_asked_; });
  }
  return counts_;
}

void KeyCounter::count_when_asked(std::stop_token stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return is_asked_; })) {
    lock.unlock();
    Counts counts;
    for (const TableNode& node : tables_) {
      // Whoever needs the table reports its failures.
      if (const auto count = node.table->count(stop)) counts[node.name] = *count;
    }
    lock.lock();
    counts_ = std::move(counts);
    counted_at_ = Clock::now();
    is_asked_ = false;
    changed_.notify_all();
  }
}

}  // namespace penstock::engine
