#pragma once

#include <cstdint>
#include <set>
#include <stop_token>
#include <string>

#include "base/log.h"
#include "connector/observed_source.h"
#include "engine/estimate/amounts.h"
#include "engine/estimate/dry_run.h"

namespace penstock::engine {

// Finds what a range of blocks would take and give, by reading a few stretches of it as a run does.
// A stretch ends once it has cost enough to show its rates, so a range that is cheap is read whole.
class Sampler {
 public:
  // `nodes` are the transforms, tables and sinks to count. It reads the `wanted` rows, as for a
  // sink with this `emit`.
  Sampler(DryRun& run, const SourceNode& source, const ObservedSource& observed,
          std::set<std::string> nodes, sql::Condition wanted, Emit emit, Log log,
          std::stop_token stop)
      : run_(run),
        source_(source),
        observed_(observed),
        nodes_(std::move(nodes)),
        wanted_(std::move(wanted)),
        emit_(emit),
        log_(std::move(log)),
        stop_(std::move(stop)) {}

  // It reads on to the end if that costs no more than so many first stretches.
  Result<Amounts> estimate(std::int64_t first, std::int64_t last, double most_stretches);
  // What it has in fact read so far.
  const Amounts& sampled() const { return sampled_; }

 private:
  struct Stretch {
    Amounts read;
    Amounts per_block;        // Once the reader had found its pace. Empty if it is whole.
    std::int64_t unread = 0;  // Blocks.
  };

  Amounts traffic() const;
  Result<Stretch> read_stretch(std::int64_t first, std::int64_t last, double most_stretches);
  Result<Amounts> estimate_part(std::int64_t first, std::int64_t last);

  DryRun& run_;
  const SourceNode& source_;
  const ObservedSource& observed_;
  std::set<std::string> nodes_;
  sql::Condition wanted_;
  Emit emit_;
  Log log_;
  std::stop_token stop_;
  Amounts sampled_;
};

}  // namespace penstock::engine
