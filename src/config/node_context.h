#pragma once

#include <string>

#include "base/diagnostics.h"
#include "base/environment.h"
#include "base/log.h"
#include "config/resources.h"
#include "config/settings.h"

namespace penstock::config {

// What a connector is given to build one node. Building opens no connection.
struct NodeContext {
  std::string pipeline;
  std::string name;  // For a source, also the name of its stream.
  bool job = false;
  // Only the file is being checked: a missing secret or endpoint is no mistake, and nothing runs.
  bool offline = false;
  const Settings& settings;
  const Environment& environment;
  Log log;
  Diagnostics& diagnostics;  // Mistakes go here, all of them.
  std::string folder;        // The pipeline file's, from which relative paths start.
  bool clear_state = false;  // The run starts over, so stored state is to be ignored.
  Resources resources;
  bool read_only = false;  // Rows are only tried out: no state or cache may be made or changed.
  const Settings* top = nullptr;  // The keys at the top of the file.
  bool is_patient = false;        // A run follows, so state that building needs is waited for.
};

}  // namespace penstock::config
