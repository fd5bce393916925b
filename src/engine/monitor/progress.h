#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>

#include "connector/observed_source.h"
#include "engine/monitor/lag_clock.h"
#include "engine/monitor/run_stats.h"
#include "engine/monitor/status.h"
#include "engine/plan/plan.h"

namespace penstock::engine {

// Works out how far the sinks are behind their sources. Safe to call from several threads.
class ProgressMeter {
 public:
  struct Measure {
    std::optional<SourceProgress> source;  // Empty before the sinks are open.
    std::map<std::string, Lag> sinks;
  };

  explicit ProgressMeter(const Plan& plan) : plan_(plan) {}

  Measure measure(const SourceNode& source, const SourceNews& news, const RunStats::Facts& facts);

 private:
  using Clocks = std::map<std::tuple<std::int64_t, std::string>, LagClock>;  // By run and sink.

  // Moves the clocks that it uses from `old` to `kept`.
  Measure measure_run(const SourceNode& source, const SourceNews& news,
                      const RunStats::Facts& facts, Clocks& old, Clocks& kept) const;

  const Plan& plan_;
  std::mutex mutex_;
  std::map<std::string, Clocks> clocks_;  // By source.
};

}  // namespace penstock::engine
