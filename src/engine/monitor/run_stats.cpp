#include "engine/monitor/run_stats.h"

namespace penstock::engine {

RunStats::RunStats(RunStats& whole) : whole_(&whole) {
  const std::scoped_lock lock(whole.mutex_);
  whole.parts_.push_back(this);
  facts_.run = ++whole.parts_made_;
}

RunStats::~RunStats() {
  if (whole_ == nullptr) return;
  const std::scoped_lock lock(whole_->mutex_);
  std::erase(whole_->parts_, this);
  for (const auto& [sink, writers] : facts_.sinks) {
    for (const WriterStats& each : writers)
      whole_->facts_.commits_of_past_writers[sink] += each.commits;
    whole_->facts_.commits_of_past_writers[sink] += facts_.commits_of_past_writers[sink];
  }
}

RowCounter& RunStats::row_counter(const std::string& node) {
  if (whole_ != nullptr) return whole_->row_counter(node);
  const std::scoped_lock lock(mutex_);
  return row_counters_[node];
}

void RunStats::set_phase(State phase) {
  const std::scoped_lock lock(mutex_);
  facts_.phase = phase;
}

void RunStats::set_stretch(const std::string& source, Stretch stretch) {
  const std::scoped_lock lock(mutex_);
  facts_.sources[source] = stretch;
}

void RunStats::set_newest(const std::string& source, std::int64_t unit) {
  const std::scoped_lock lock(mutex_);
  facts_.sources[source].newest_unit = unit;
}

void RunStats::show(const std::string& sink, const std::deque<WriterQueue>& queues) {
  const std::scoped_lock lock(mutex_);
  for (const WriterStats& each : facts_.sinks[sink])
    facts_.commits_of_past_writers[sink] += each.commits;
  queues_[sink] = &queues;
}

void RunStats::set_held(const std::string& sink, std::optional<std::string> cause) {
  const std::scoped_lock lock(mutex_);
  facts_.held.erase(sink);
  if (cause) facts_.held.emplace(sink, *std::move(cause));
}

void RunStats::set_backlog(const std::string& table, lookup::Backlog backlog) {
  const std::scoped_lock lock(mutex_);
  facts_.backlogs[table] = std::move(backlog);
}

void RunStats::withdraw(const std::string& sink) {
  const std::scoped_lock lock(mutex_);
  read_queues();
  queues_.erase(sink);
}

RunStats::Facts RunStats::facts() {
  const std::scoped_lock lock(mutex_);
  read_queues();
  Facts facts = facts_;
  for (RunStats* part : parts_) facts.parts.push_back(part->facts());
  return facts;
}

void RunStats::read_queues() {
  for (const auto& [sink, queues] : queues_) {
    std::vector<WriterStats>& all_stats = facts_.sinks[sink] = {};
    for (const WriterQueue& queue : *queues) all_stats.push_back(queue.stats());
  }
}

}  // namespace penstock::engine
