#pragma once

#include <stop_token>
#include <thread>

namespace penstock::cli {

// Turns the first SIGINT or SIGTERM into a stop request; a second one ends the process at once.
// Create it before any other thread, so that they all inherit the blocked signals.
class StopSignals {
 public:
  StopSignals();

  std::stop_token token() const { return stop_.get_token(); }

 private:
  std::stop_source stop_;
  std::jthread listener_;
};

}  // namespace penstock::cli
