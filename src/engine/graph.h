#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/diagnostics.h"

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
  // Some node's inputs are unknown because of a mistake, so no node can be called unread.
  void mark_incomplete() { complete_ = false; }

  // The transforms, each after those that it reads. Call once, after all inputs are added.
  std::vector<std::string> order_transforms();
  void report_unread_nodes() const;

  std::vector<std::string> inputs_of(const std::string& name) const;
  std::set<std::string> upstream_of(const std::string& name) const;

 private:
  struct Node {
    Span span;
    Role role;
    std::vector<Located<std::string>> inputs;
    bool is_read = false;
  };

  void visit(const std::string& name, std::vector<std::string>& path,
             std::vector<std::string>& ordered);

  Diagnostics& diagnostics_;
  std::map<std::string, Node, std::less<>> nodes_;
  bool complete_ = true;
};

}  // namespace penstock::engine
