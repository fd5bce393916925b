#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/diagnostics.h"
#include "engine/plan/plan.h"

namespace penstock::engine {

// Which node reads which. Reports unknown nodes, cycles and nodes that nothing reads.
class Graph {
 public:
  enum class Role : std::uint8_t { kSource, kTransform, kDynamicTable, kSink };

  explicit Graph(Diagnostics& diagnostics) : diagnostics_(diagnostics) {}

  void add_node(const Located<std::string>& name, Role role);
  // Records that `reader` reads the node so written, and returns that node's declared name.
  std::optional<std::string> add_input(const std::string& reader,
                                       const Located<std::string>& input);
  void add_check(const std::string& reader, const std::string& table);
  // Some node's inputs are unknown because of a mistake, so no node can be called unread.
  void mark_incomplete() { complete_ = false; }

  // The transforms and tables, each after those that it reads. Call once, after all inputs are
  // added.
  std::vector<std::string> order_transforms();
  void report_unread_nodes() const;

  std::vector<std::string> inputs_of(const std::string& name) const;
  std::map<std::string, Edges> edges() const;
  // The nodes whose rows reach it.
  std::set<std::string> upstream_of(const std::string& name) const;
  // The sources among them, or itself if it is one.
  std::set<std::string> sources_of(const std::string& name) const;
  // The nodes whose rows reach it, the tables that any of them checks, and so on.
  std::set<std::string> prerequisites_of(const std::string& name) const;
  std::set<std::string> tables_needed_by(const std::string& name) const;

 private:
  struct Node {
    Span span;
    Role role;
    std::vector<Located<std::string>> inputs;
    std::set<std::string> checks;
    bool is_read = false;
  };

  std::set<std::string> reached_from(const std::string& name, bool through_checks) const;
  void visit(const std::string& name, std::vector<std::string>& path,
             std::vector<std::string>& ordered);

  Diagnostics& diagnostics_;
  std::map<std::string, Node, std::less<>> nodes_;
  bool complete_ = true;
};

}  // namespace penstock::engine
