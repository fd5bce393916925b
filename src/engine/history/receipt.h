#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "base/error.h"
#include "connector/message.h"
#include "lookup/backfill/region.h"

namespace penstock::engine {

// For each table with `backfill: true`, by the id of its Backfill.
using Serials = std::map<std::int64_t, std::int64_t>;
using Regions = std::map<std::int64_t, lookup::Region>;

// By which keys one writer's blocks of one source were judged. It is stored in that source's
// cursor, and so commits with the rows. It says nothing of blocks after the cursor, which is why a
// rewind need not touch it.
struct Receipt {
  std::string lineage;               // Of the sink, when it last ran.
  std::int64_t origin = -1;          // The live stream brings only the blocks after this one.
  std::int64_t unsure_through = -1;  // Up to here, rows may also have been written by other keys.
  Regions paid;

  // Fails if the text is damaged. A cursor without a receipt gives one with no table.
  static Result<Receipt> of(const Cursor& cursor);
  std::string text() const;

  // The live stream goes on from where the cursor stood, and counts the keys through these serials.
  void follow(std::int64_t after, const Serials& serials);
};

}  // namespace penstock::engine
