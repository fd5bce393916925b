#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/diagnostics.h"
#include "base/environment.h"
#include "base/log.h"
#include "connector/node_types.h"
#include "engine/plan/plan.h"
#include "lookup/table_node.h"

namespace penstock::engine {

struct PlanOptions {
  const Connectors& connectors;
  const Environment& environment;
  Log log;
  bool offline = false;          // The plan can then be inspected but not run.
  std::filesystem::path folder;  // The pipeline file's, for the relative paths in it.
  bool clear_state = false;
  std::optional<Environment> variables;  // For ${NAME}, if not those of `environment`.
  std::string file;                      // These two are the plan's.
  bool is_applied = false;
  std::function<decltype(lookup::make_table)> make_table = lookup::make_table;
  bool read_only = false;  // See NodeContext. Its transforms can then be run even if it is offline.
  bool is_patient = false;  // See NodeContext.
};

// Checks a pipeline file and builds its nodes. Reports every mistake; empty if there was any.
std::optional<Plan> make_plan(std::string_view text, const PlanOptions& options,
                              Diagnostics& diagnostics);

// Builds only one dynamic table, to be edited, so that it needs no secret but that table's. An
// empty name means the pipeline's only one. Null after reporting a mistake.
std::shared_ptr<lookup::DynamicTable> plan_table(std::string_view text, const std::string& name,
                                                 const PlanOptions& options,
                                                 Diagnostics& diagnostics);

}  // namespace penstock::engine
