#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/sink.h"
#include "engine/source.h"
#include "evm/functions/decode_tally.h"
#include "lookup/dynamic_table.h"
#include "sql/query.h"

namespace penstock::engine {

struct SourceNode {
  std::string name;
  std::unique_ptr<Source> source;
  std::optional<sql::Query> filter;
  ScanFilter range;  // What its filter and its last unit allow.
};

struct TransformNode {
  std::string name;
  sql::Query query;
};

struct TableNode {
  std::string name;
  std::shared_ptr<lookup::DynamicTable> table;
};

struct SinkNode {
  std::string name;
  std::string from;
  std::set<std::string> upstream;  // Every source and transform that feeds it, `from` included.
  std::unique_ptr<Sink> sink;
  Batching batching;
  std::size_t writers = 1;
};

// A checked pipeline, ready to run. It has opened no connection yet.
struct Plan {
  std::string name;
  bool job = false;
  std::vector<SourceNode> sources;
  std::vector<TableNode> tables;
  std::vector<TransformNode> transforms;  // Each after those that it reads.
  std::vector<SinkNode> sinks;
  std::shared_ptr<evm::DecodeTally> decode_tally;
};

}  // namespace penstock::engine
