#pragma once

#include <cstddef>
#include <string>

#include <absl/container/flat_hash_map.h>

#include "lookup/dynamic_table.h"
#include "lookup/found_keys.h"
#include "sql/exec/context.h"

namespace penstock::lookup {

// Rows that are read again add no keys, so one that a user has deleted would make each of its rows
// a first sighting. This remembers such keys instead, for one reader.
class Replay {
 public:
  // Past this it forgets them all, and each can be a first sighting once more.
  static constexpr std::size_t kMostKeys = 2'000'000;

  // Call before the batch of `context` checks the table.
  Result<> prepare(DynamicTable& table, const FoundKeys& found_keys, sql::EvalContext& context);
  void rewind(Position surviving);

 private:
  absl::flat_hash_map<std::string, Position> found_at_;
};

}  // namespace penstock::lookup
