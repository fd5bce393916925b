#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <stop_token>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "config/node_context.h"

namespace penstock::lookup {

// A set of text keys that can change while the pipeline runs. Safe to call from several threads.
class DynamicTable {
 public:
  virtual ~DynamicTable() = default;

  // Finds what would make `open` or a lookup fail, changing nothing.
  virtual Result<> check(std::stop_token stop) = 0;
  // Creates the table if it is missing.
  virtual Result<> open(std::stop_token stop) = 0;
  // 1 for each of the distinct `keys` in the table now, else 0. A failure never reads as "absent".
  virtual Result<std::vector<std::uint8_t>> contains(std::span<const std::string_view> keys,
                                                     std::stop_token stop) = 0;
};

// The YAML keys of a `dynamic_table` node.
std::span<const config::Key> table_keys();

// Reports the node's mistakes. The table can be used only if there were none.
std::shared_ptr<DynamicTable> make_table(const config::NodeContext& node);

}  // namespace penstock::lookup
