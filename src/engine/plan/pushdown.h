#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "engine/plan/plan.h"
#include "lookup/listing.h"
#include "sql/analyze/condition.h"

namespace penstock::engine {

// Which of the source's rows can matter to these nodes: itself, transforms, and tables that it
// fills.
sql::Condition required_rows(const Plan& plan, const SourceNode& source,
                             const std::set<std::string>& nodes);
// The same for all that it feeds.
sql::Condition all_required_rows(const Plan& plan, const SourceNode& source);

// Has each table's keys in place of its name. A table for which `keys_of` is null restricts
// nothing.
sql::Condition with_keys(const sql::Condition& condition,
                         const std::function<const lookup::Listing*(const std::string&)>& keys_of);

// Which of a source's rows can change, for some sinks, when a table gains keys.
class HistorySearch {
 public:
  static HistorySearch of(const Plan& plan, const SourceNode& source, const std::string& table,
                          const std::vector<const SinkNode*>& sinks, bool needs_whole_blocks);

  // The new keys alone say which.
  bool is_narrow() const { return is_narrow_; }
  // Each is empty if there are too many. `all` is of no use to a narrow search.
  sql::Condition rows_for(const lookup::SomeKeys& fresh, const lookup::SomeKeys& all) const;

 private:
  std::string table_;
  sql::Condition required_ = sql::Condition::always();
  sql::Condition hits_ = sql::Condition::always();
  bool is_narrow_ = false;
};

}  // namespace penstock::engine
