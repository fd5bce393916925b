#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>

#include "engine/execute/table_filler.h"
#include "engine/write/writers.h"
#include "lookup/replay.h"

namespace penstock::engine {

// By table: what is remembered of the deduplicating tables that are ahead of a reader.
using Replays = std::map<std::string, lookup::Replay>;

// Where a subscription's rows go: into a table, or to one writer of a sink. While a read task has
// it, only that task may change it.
struct Subscriber {
  TableFiller* table = nullptr;
  std::shared_ptr<Writers> sink;
  std::size_t writer = 0;
  Cursor sent;                  // To that writer.
  bool is_left_behind = false;  // That writer took no more, and the task went on without it.
  Replays replays;              // Kept from one task to the next.

  const Cursor& cursor() const { return table != nullptr ? table->cursor() : sent; }
  // The node whose rows it takes, all that feed that, and the tables on which they depend.
  const std::string& input() const {
    return table != nullptr ? table->node().name : sink->node().from;
  }
  const std::set<std::string>& upstream() const {
    return table != nullptr ? table->node().upstream : sink->node().upstream;
  }
  const std::set<std::string>& checked() const {
    return table != nullptr ? table->node().checked : sink->node().checked;
  }
  const std::set<std::string>& paced_by() const {
    return table != nullptr ? table->node().paced_by : sink->node().paced_by;
  }
};

// The writers of one sink are next to each other, after the tables.
using Subscribers = std::span<Subscriber* const>;

}  // namespace penstock::engine
