#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "config/resources.h"
#include "config/variable_mask.h"
#include "connector/sink.h"
#include "connector/slice.h"
#include "connector/source.h"
#include "connector/transform.h"
#include "evm/functions/decode_tally.h"
#include "lookup/dynamic_table.h"
#include "sql/query.h"

namespace penstock::engine {

class Pacer;
class RunStats;

struct SourceNode {
  std::string name;
  std::unique_ptr<Source> source;
  std::optional<sql::Query> filter;
  ScanFilter range;  // What its filter and its last unit allow.
  std::optional<std::int64_t> batch_rows;

  std::string label() const { return "source '" + name + "'"; }
};

// A transform, or the query that fills the dynamic table of this name.
struct TransformNode {
  std::string name;
  std::shared_ptr<const Transform> transform;
  std::vector<std::string> inputs;
  std::shared_ptr<arrow::Schema> schema;
  std::size_t threads = 1;  // That may share a batch. With more, it needs nothing of its context.
  std::shared_ptr<Pacer> pacer;  // If it has a pace.
  std::vector<std::string> key;

  std::string label() const { return "transform '" + name + "'"; }
  // Null if the engine cannot look into it.
  const sql::Query* query() const {
    const SqlText* text = transform->sql();
    return text == nullptr ? nullptr : &*text->query;
  }
};

struct TableNode {
  std::string name;
  std::shared_ptr<lookup::DynamicTable> table;
  std::set<std::string> upstream;  // Every source and transform that fills it.
  std::set<std::string> checked;   // The tables on which its keys depend.
  std::set<std::string> paced_by;  // The transforms with a pace on which they depend.
  std::string definition;          // A digest of all that decides which keys it finds.
  bool is_local = false;           // Its keys are in the pipeline's local state.
  std::set<std::string>
      history_sources;  // With `backfill`: those whose rows it is checked against.
};

// What SQL shows of a column's values. It may miss some facts.
struct ColumnFacts {
  bool names_block = false;  // No value occurs at two heights of a chain.
  bool names_chain = false;  // It is, or holds, a hash that no other chain has.
  bool names_fork = false;   // It is, or holds, a dataset's `id` or a block's hash.
  bool is_constant = false;
  bool varies = false;           // Among the rows that a union or an unnest makes from one.
  std::string volatile_call;     // What may give a row another value, such as "now()".
  std::set<std::string> values;  // Digests of all that it can have; empty if not known.
  std::string formula;           // A digest of how it is computed.
};

// For a sink that keeps totals, if its SQL may drop a source's updates or deletes.
struct LostChanges {
  std::shared_ptr<arrow::Schema> schema;   // Of the sink's rows.
  std::map<std::string, std::string> key;  // Each column's formula, which may be a source's column.
  std::string operations;  // Those of 'u' and 'd' that the SQL does not ask to drop.
};

struct SinkNode {
  std::string name;
  std::string from;
  std::set<std::string> upstream;  // Every source and transform that feeds it, `from` included.
  std::set<std::string> checked;   // The tables on which its rows depend.
  std::set<std::string> paced_by;  // The transforms with a pace on which they depend.
  Definitions definitions;
  std::shared_ptr<Sink> sink;
  Batching batching;
  std::size_t writers = 1;
  Emit emit;
  std::string lineage;  // These two are as in SinkInput.
  std::string extent;
  std::map<std::string, std::string> lists;    // For each checked table, a digest of its place.
  std::map<std::string, ColumnFacts> columns;  // By name.
  // History cannot tell which rows it was given, as they also depend on keys or joined values of
  // which it is not recorded when they came and went.
  bool is_always_unsure = false;
  std::optional<LostChanges> lost_changes;
  std::string type;
  bool keeps_dead_letters = false;

  std::string label() const { return "sink '" + name + "'"; }
};

// What a node itself reads and checks.
struct Edges {
  std::vector<std::string> inputs;
  std::vector<std::string> checks;
};

// A checked pipeline, ready to run. It has opened no connection yet.
struct Plan {
  std::string name;
  // The file's absolute path. Empty for standard input. An applied pipeline runs from a copy.
  std::string file;
  bool is_applied = false;
  bool name_may_vary = false;  // With a variable. One file may then stand for several pipelines.
  bool job = false;
  bool is_rebuild = false;  // Its sinks are those of the shadow tables.
  bool has_state_secret = false;
  config::Resources resources;
  std::shared_ptr<RunStats> run_stats;
  std::map<std::string, Edges> edges;  // By node.
  std::vector<SourceNode> sources;
  std::vector<TableNode> tables;
  std::vector<TransformNode> transforms;  // Each after those that it reads or checks.
  std::optional<Slice> slice;  // If it is narrowed to one shard, whose sinks need the undivided.
  std::vector<std::shared_ptr<Sink>> undivided_sinks;
  std::vector<SinkNode> sinks;
  std::shared_ptr<evm::DecodeTally> decode_tally;
  std::optional<std::chrono::milliseconds> max_lag;
  std::optional<config::VariableMask> variable_mask;  // For the messages that are served.
};

}  // namespace penstock::engine
