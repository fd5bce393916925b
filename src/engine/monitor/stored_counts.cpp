#include "engine/monitor/stored_counts.h"

#include "engine/letters/replay.h"

namespace penstock::engine {
namespace {

constexpr std::chrono::seconds kFreshFor{2};
constexpr std::chrono::milliseconds kLongestWait{200};

}  // namespace

StoredCounts::StoredCounts(const Plan& plan) : tables_(plan.tables) {
  for (const SinkNode& node : plan.sinks) sinks_.emplace_back(node).sink = node.sink->for_shard({});
  thread_ = std::jthread([this](std::stop_token stop) { count_when_asked(stop); });
}

StoredCounts::Counts StoredCounts::counts() {
  std::unique_lock lock(mutex_);
  if (!is_asked_ && (!counted_at_ || Clock::now() - *counted_at_ > kFreshFor)) {
    is_asked_ = true;
    changed_.notify_all();
    changed_.wait_for(lock, kLongestWait, [&] { return !is_asked_; });
  }
  return counts_;
}

void StoredCounts::count_when_asked(std::stop_token stop) {
  Counts letters;  // They outlast an outage, so that their alert does.
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return is_asked_; })) {
    lock.unlock();
    Counts counts;
    for (const TableNode& node : tables_) {
      // Whoever needs the table reports its failures.
      if (const auto count = node.table->count(stop)) counts[node.name] = *count;
    }
    std::erase_if(sinks_, [&](const SinkNode& node) {
      const auto count = count_dead_letters(*node.sink, stop);
      if (count) letters[node.name] = *count;
      // One without `on_error` may have some left, but gets no more.
      return count == 0 && !node.keeps_dead_letters;
    });
    counts.insert_range(letters);
    lock.lock();
    counts_ = std::move(counts);
    counted_at_ = Clock::now();
    is_asked_ = false;
    changed_.notify_all();
  }
}

}  // namespace penstock::engine
