#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <arrow/type_fwd.h>

#include "base/diagnostics.h"
#include "base/environment.h"
#include "base/log.h"
#include "config/settings.h"

namespace penstock::engine {

class Sink;
class Source;

// What a connector is given to build one node. Building opens no connection.
struct NodeContext {
  std::string pipeline;
  std::string name;  // For a source, also the name of its stream.
  bool job = false;
  // Only the file is being checked: a missing secret or endpoint is no mistake, and nothing runs.
  bool offline = false;
  const config::Settings& settings;
  const Environment& environment;
  Log log;
  Diagnostics& diagnostics;  // Mistakes go here, all of them.
};

// The rows that a sink will be given.
struct SinkInput {
  std::shared_ptr<arrow::Schema> schema;  // Null if a mistake upstream left it unknown.
  std::vector<std::string> primary_key;   // The sink's own; may be empty.
  std::vector<std::string> upstream_key;
};

// A value of `type:` under `sources:`. The engine adds `type`, `filter`, `primary_key`,
// `description` and `telemetry` to the keys, and applies the filter.
struct SourceType {
  std::string_view name;
  std::vector<config::Key> keys;
  // Returns a source whenever its shape is known, even after reporting a mistake, so that the SQL
  // that reads it is checked too; otherwise null.
  std::function<std::unique_ptr<Source>(const NodeContext&)> make;
};

// A value of `type:` under `sinks:`. The engine adds `type`, `from`, `primary_key`, `batch_size`,
// `batch_flush_interval`, `parallelism`, `description` and `telemetry` to the keys.
struct SinkType {
  std::string_view name;
  std::vector<config::Key> keys;
  // May return null after reporting a mistake.
  std::function<std::unique_ptr<Sink>(const NodeContext&, const SinkInput&)> make;
};

struct Connectors {
  std::vector<SourceType> sources;
  std::vector<SinkType> sinks;
};

}  // namespace penstock::engine
