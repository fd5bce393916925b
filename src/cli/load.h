#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/environment.h"
#include "base/log.h"
#include "engine/plan.h"

namespace penstock::cli {

// Reads and plans a pipeline file, printing its mistakes and warnings. Empty if it has mistakes.
std::optional<engine::Plan> load_pipeline(const std::string& path, const Environment& environment,
                                          const Log& log, bool offline = false,
                                          bool clear_state = false);

// The same for one of its dynamic tables, as engine::plan_table builds it.
std::shared_ptr<lookup::DynamicTable> load_table(const std::string& path, const std::string& name,
                                                 const Environment& environment, const Log& log);

}  // namespace penstock::cli
