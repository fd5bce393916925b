#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "config/node_context.h"
#include "lookup/dynamic_table.h"

namespace penstock::lookup {

// The YAML keys of a `dynamic_table` node. The engine reads `sql`.
std::span<const config::Key> table_keys();

// What the node's `sql` reads, if it has one.
struct Feeders {
  std::vector<std::string> sources;
  bool have_blocks = true;
  std::vector<std::string> other_sources;  // The rest of the pipeline's.
};

// Reports the node's mistakes. The table can be used only if there were none.
std::shared_ptr<DynamicTable> make_table(const config::NodeContext& node, const Feeders& feeders);

// Equal for two nodes that keep their keys in the same place.
std::string place_of(const config::Settings& settings);

}  // namespace penstock::lookup
