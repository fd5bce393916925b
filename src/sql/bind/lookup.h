#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sql/function.h"

namespace penstock::sql {

// The name of a call that reads a joined table. Its first argument is the key.
inline constexpr std::string_view kJoinedValue = "JOIN";

// A table that a query may join by its key, and that dynamic_table_check knows by the same name.
struct Lookup {
  // Each takes the key, and gets only rows that have passed the check.
  struct Kernels {
    std::vector<std::pair<std::string, Binding>> columns;  // The key's comes first.
    Kernel has_row;                                        // Empty if the check says all.
  };

  std::function<Kernels()> bind;  // Once for each join.
};

}  // namespace penstock::sql
