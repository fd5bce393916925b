#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "base/batch.h"
#include "lookup/columns.h"

namespace penstock::lookup {

// The distinct keys that a table's query gave for one batch, each with its first row. They point
// into that batch.
class FoundKeys {
 public:
  FoundKeys() = default;
  FoundKeys(const Batch& found, bool ignore_case);
  FoundKeys(const FoundKeys&) = delete;
  FoundKeys& operator=(const FoundKeys&) = delete;

  // Takes each key's values from its first row in that same batch.
  Result<> read_values(const Columns& columns, const Batch& found, sql::EvalContext& context);

  const std::vector<std::string>& values() const { return values_; }
  const std::vector<std::string_view>& keys() const { return keys_; }
  const std::vector<Position>& found_at() const { return found_at_; }

 private:
  std::vector<std::string_view> keys_;
  std::vector<Position> found_at_;
  std::vector<std::int32_t> rows_;
  std::vector<std::string> values_;
  std::deque<std::string> normal_forms_;
};

}  // namespace penstock::lookup
