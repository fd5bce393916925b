#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "base/environment.h"
#include "base/log.h"
#include "connector/node_types.h"
#include "engine/plan/plan.h"

namespace penstock::cli {

// Every type of source and sink.
connector::Connectors all_connectors();

struct LoadOptions {
  bool offline = false;
  bool clear_state = false;
  // Where the file's relative paths start, if not beside it.
  std::optional<std::filesystem::path> folder;
  // Mistakes go to the log, one entry each, rather than straight to standard error.
  bool logs_mistakes = false;
  // The file's text, if it has been read already.
  std::optional<std::string> text;
  // For ${NAME}, if not this process's variables.
  std::optional<Environment> variables;
  bool read_only = false;   // See config::NodeContext.
  bool is_patient = false;  // Likewise.
};

// Reads and plans a pipeline file, printing its mistakes and warnings. Empty if it has mistakes.
std::optional<engine::Plan> load_pipeline(const std::string& path, const Environment& environment,
                                          const Log& log, const LoadOptions& options = {});

// The same for one of its dynamic tables, as engine::plan_table builds it.
std::shared_ptr<lookup::DynamicTable> load_table(const std::string& path, const std::string& name,
                                                 const Environment& environment, const Log& log);

}  // namespace penstock::cli
