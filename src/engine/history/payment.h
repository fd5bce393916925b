#pragma once

#include <optional>
#include <stop_token>
#include <vector>

#include "engine/history/track.h"

namespace penstock::engine {

// Some whole blocks of history.
struct Payment {
  lookup::Region region;
  std::optional<Batch> rows;  // All that the region's keys can matter to.
  lookup::Region free;        // No key has these blocks, so they need no rows.
  // The cursor whose fork the rows are known to be of. Others get only what is final for them.
  std::optional<Cursor> fork;
  lookup::Moment as_of;
  // If the rows are those of all keys, since they are needed whole: the last serial that there was.
  std::optional<std::int64_t> newest;
};

// Gives each recipient the difference between its rows by the keys that it has had and by those and
// the region's, and waits for the commits. A recipient that does not take it is dropped. Two
// payments of one source must not overlap in time. False if nothing was committed.
Result<bool> pay(const Track& track, const Payment& payment, std::vector<Recipient>& recipients,
                 std::stop_token stop);

}  // namespace penstock::engine
