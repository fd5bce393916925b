#include "engine/board.h"

namespace penstock::engine {

Board::Board(Board& whole) : whole_(&whole) {
  const std::scoped_lock lock(whole.mutex_);
  whole.parts_.push_back(this);
}

Board::~Board() {
  if (whole_ == nullptr) return;
  const std::scoped_lock lock(whole_->mutex_);
  std::erase(whole_->parts_, this);
  for (const auto& [sink, writers] : facts_.sinks) {
    for (const Tally& each : writers) whole_->facts_.commits_of_past_writers[sink] += each.commits;
    whole_->facts_.commits_of_past_writers[sink] += facts_.commits_of_past_writers[sink];
  }
}

Gauge& Board::gauge(const std::string& node) {
  if (whole_ != nullptr) return whole_->gauge(node);
  const std::scoped_lock lock(mutex_);
  return gauges_[node];
}

void Board::set_phase(State phase) {
  const std::scoped_lock lock(mutex_);
  facts_.phase = phase;
}

void Board::set_stretch(const std::string& source, Stretch stretch) {
  const std::scoped_lock lock(mutex_);
  facts_.sources[source] = stretch;
}

void Board::set_newest(const std::string& source, std::int64_t unit) {
  const std::scoped_lock lock(mutex_);
  facts_.sources[source].newest_unit = unit;
}

void Board::show(const std::string& sink, const std::deque<Outlet>& outlets) {
  const std::scoped_lock lock(mutex_);
  for (const Tally& each : facts_.sinks[sink]) facts_.commits_of_past_writers[sink] += each.commits;
  outlets_[sink] = &outlets;
}

void Board::set_held(const std::string& sink, std::optional<std::string> cause) {
  const std::scoped_lock lock(mutex_);
  facts_.held.erase(sink);
  if (cause) facts_.held.emplace(sink, *std::move(cause));
}

void Board::withdraw(const std::string& sink) {
  const std::scoped_lock lock(mutex_);
  read_outlets();
  outlets_.erase(sink);
}

Board::Facts Board::facts() {
  const std::scoped_lock lock(mutex_);
  read_outlets();
  Facts facts = facts_;
  for (Board* part : parts_) facts.parts.push_back(part->facts());
  return facts;
}

void Board::read_outlets() {
  for (const auto& [sink, outlets] : outlets_) {
    std::vector<Tally>& tallies = facts_.sinks[sink] = {};
    for (const Outlet& outlet : *outlets) tallies.push_back(outlet.tally());
  }
}

}  // namespace penstock::engine
