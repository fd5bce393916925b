#pragma once

#include <map>
#include <set>
#include <stop_token>
#include <string>

#include <absl/container/flat_hash_map.h>

#include "engine/estimate/amounts.h"
#include "engine/plan/plan.h"

namespace penstock::engine {

// Runs batches through a plan's transforms and counts what comes out. It reads the dynamic tables,
// but the keys that it finds for them stay in memory.
class DryRun {
 public:
  // The plan must be read-only.
  static Result<DryRun> open(const Plan& plan, std::stop_token stop);

  // What a reader for these nodes is asked for, with the keys that are known by now.
  Result<sql::Condition> wanted_by(const SourceNode& source, const std::set<std::string>& nodes);
  // Runs the transforms among `nodes`.
  Result<> pass(const SourceNode& source, const std::set<std::string>& nodes, const Batch& rows,
                Amounts& counts);

 private:
  class View;

  struct FoundKey {
    lookup::Presence presence;
    std::string values;  // Packed.
  };

  struct Keys {
    lookup::DynamicTable* table = nullptr;
    bool exists = false;
    absl::flat_hash_map<std::string, FoundKey> found;
  };

  explicit DryRun(const Plan& plan, std::stop_token stop) : plan_(&plan), stop_(std::move(stop)) {}

  const Plan* plan_;
  std::stop_token stop_;
  std::map<std::string, Keys> tables_;
};

}  // namespace penstock::engine
