#include "engine/board.h"

namespace penstock::engine {

Gauge& Board::gauge(const std::string& node) {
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

void Board::show(const std::string& sink, const std::deque<Outlet>& outlets) {
  const std::scoped_lock lock(mutex_);
  outlets_[sink] = &outlets;
}

void Board::withdraw(const std::string& sink) {
  const std::scoped_lock lock(mutex_);
  read_outlets();
  outlets_.erase(sink);
}

Board::Facts Board::facts() {
  const std::scoped_lock lock(mutex_);
  read_outlets();
  return facts_;
}

void Board::read_outlets() {
  for (const auto& [sink, outlets] : outlets_) {
    std::vector<Tally>& tallies = facts_.sinks[sink] = {};
    for (const Outlet& outlet : *outlets) tallies.push_back(outlet.tally());
  }
}

}  // namespace penstock::engine
