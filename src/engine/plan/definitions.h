#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "engine/plan/graph.h"
#include "engine/plan/plan.h"

namespace penstock::engine {

// What decides each node's rows. The digests are stored, so that a later run can tell what has
// changed; how they are made must not change.
class NodeDefinitions {
 public:
  struct Node {
    std::string text;
    std::string place;  // Where a source reads, or a dynamic table is.
    std::optional<sql::ParsedQuery> query;
    std::set<std::string> checks;
  };

  Node& operator[](const std::string& name) { return nodes_[name]; }

  Definitions digests_of(const std::set<std::string>& names);
  // Of what fills the table, which has a query.
  std::string digest_of(const TableNode& table);
  // Of the node and all before it, whatever they are called. The graph must have no cycle.
  const std::string& lineage_of(const std::string& name, const Graph& graph);

 private:
  std::map<std::string, Node> nodes_;
  std::map<std::string, std::string> lineages_;
};

}  // namespace penstock::engine
