#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/diagnostics.h"
#include "base/environment.h"
#include "config/resources.h"
#include "config/settings.h"
#include "config/yaml.h"

namespace penstock::config {

inline constexpr std::size_t kMaxNodes = 1000;
inline constexpr std::string_view kStateSecretKey = "state_secret_name";

// An entry of `sources`, `transforms` or `sinks`. Its keys are for the node's type to read.
struct Node {
  Text name;
  std::optional<Text> type;  // Empty if that mistake has been reported.
  Yaml body;
};

// The outline of a pipeline file. Node names are unique, whatever their case.
struct PipelineFile {
  std::string name;
  bool job = false;
  bool use_dedicated_ip = false;
  Resources resources;
  std::optional<std::chrono::milliseconds> max_lag;
  std::vector<Node> sources;
  std::vector<Node> transforms;
  std::vector<Node> sinks;
  Environment::Variables variables;  // Those that its values were expanded with.
  bool name_has_variable = false;
  Settings top;  // The keys at the top of the file.
};

// The keys at the top of the file.
std::span<const Key> pipeline_keys();

// Reports every mistake in the outline, and returns as much as could be read.
PipelineFile parse_pipeline_file(std::string_view text, const Environment& environment,
                                 Diagnostics& diagnostics);

}  // namespace penstock::config
