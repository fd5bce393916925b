#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <arrow/type_fwd.h>

#include "config/node_context.h"
#include "config/settings.h"
#include "connector/emit.h"
#include "connector/sink.h"

namespace penstock::inline connector {

class Source;
class Transform;

using config::NodeContext;

// The rows that a sink will be given.
struct SinkInput {
  std::shared_ptr<arrow::Schema> schema;  // Null if a mistake upstream left it unknown.
  std::vector<std::string> primary_key;   // The sink's own; may be empty.
  std::vector<std::string> upstream_key;
  bool has_blocks = false;                 // Some of them come from a chain, and can be orphaned.
  std::set<std::string> block_columns;     // No value of these occurs in two blocks.
  std::set<std::string> unique_columns;    // Nor, of these, in two final rows.
  std::set<std::string> volatile_columns;  // The same row, read again, may have other values.
  Definitions definitions;
  std::string lineage;  // A digest of all that decides them, whatever the nodes are called,
  std::string extent;   // but for `emit` and bounds on blocks. This has those, if there are any.
  bool gets_history = false;      // They depend on a table with `backfill: true`.
  bool gets_corrections = false;  // That history may change rows, or repeat some that were given.
  bool may_retract = false;       // Some may update or delete earlier ones, by `_gs_op`.
  bool shares_positions = false;  // Several may come from one row of a source.

  const std::vector<std::string>& own_or_upstream_key() const {
    return primary_key.empty() ? upstream_key : primary_key;
  }
};

// A value of `type:` under `sources:`. The engine adds `type`, `filter`, `primary_key`,
// `batch_size`, `description` and `telemetry` to the keys, and applies the filter.
struct SourceType {
  std::string_view name;
  std::vector<config::Key> keys;
  // Returns a source whenever its shape is known, even after reporting a mistake, so that the SQL
  // that reads it is checked too; otherwise null.
  std::function<std::unique_ptr<Source>(const NodeContext&)> make;
};

// A value of `type:` under `transforms:`. The engine adds `type`, `description` and `telemetry` to
// the keys, and reads `primary_key`. Without that key, its rows have the key of its input.
struct TransformType {
  std::string_view name;
  std::vector<config::Key> keys;
  // May return null after reporting a mistake.
  std::function<std::unique_ptr<Transform>(const NodeContext&)> make;
};

// A value of `type:` under `sinks:`. The engine adds `type`, `from`, `primary_key`, `batch_size`,
// `batch_flush_interval`, `parallelism`, `description` and `telemetry` to the keys.
struct SinkType {
  std::string_view name;
  std::vector<config::Key> keys;
  // May return null after reporting a mistake.
  std::function<std::unique_ptr<Sink>(const NodeContext&, const SinkInput&)> make;
  // Where the file says nothing. `emit` is for rows of a chain.
  Batching batching;
  Emit emit;
};

struct Connectors {
  std::vector<SourceType> sources;
  std::vector<TransformType> transforms;  // The first is SQL, which also fills dynamic tables.
  std::vector<SinkType> sinks;
};

}  // namespace penstock::inline connector
