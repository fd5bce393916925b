#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "engine/gauge.h"
#include "engine/outlet.h"
#include "engine/source.h"
#include "engine/status.h"

namespace penstock::engine {

// Where a run posts how far it has come, for a Monitor to read. Safe to call from several threads.
class Board {
 public:
  struct Stretch {
    ScanFilter range;
    std::int64_t newest_unit = -1;
  };

  struct Facts {
    State phase = State::kStarting;
    std::map<std::string, Stretch> sources;
    std::map<std::string, std::vector<Tally>> sinks;  // One for each writer.
    std::vector<Facts> parts;
    std::map<std::string, std::int64_t> commits_of_past_writers;  // By sink.
    std::map<std::string, std::string> held;                      // By sink: the cause.
  };

  Board() = default;
  // For the run of one partition. Its rows count in `whole`, which outlives it.
  explicit Board(Board& whole);
  ~Board();

  Gauge& gauge(const std::string& node);

  void set_phase(State phase);
  void set_stretch(const std::string& source, Stretch stretch);
  void set_newest(const std::string& source, std::int64_t unit);
  // The outlets are read until they are withdrawn; their last tallies then stay.
  void show(const std::string& sink, const std::deque<Outlet>& outlets);
  void withdraw(const std::string& sink);
  // Empty once the sink works again.
  void set_held(const std::string& sink, std::optional<std::string> cause);

  Facts facts();

 private:
  void read_outlets();

  Board* whole_ = nullptr;
  std::mutex mutex_;  // A whole's is taken before a part's.
  std::vector<Board*> parts_;
  std::map<std::string, Gauge> gauges_;
  std::map<std::string, const std::deque<Outlet>*> outlets_;
  Facts facts_;
};

}  // namespace penstock::engine
