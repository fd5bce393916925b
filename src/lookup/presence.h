#pragma once

#include <cstdint>
#include <limits>

#include "base/batch.h"

namespace penstock::lookup {

// The first row for which a key counts, relative to the row in which the pipeline found it.
enum class VisibleFrom : std::uint8_t { kSameUnit, kSameRow, kNextRow };

// Whether a table holds a key, and if the pipeline added it, where it was found.
struct Presence {
  static constexpr Position kNever{std::numeric_limits<std::int64_t>::max()};
  static constexpr Position kAlways{std::numeric_limits<std::int64_t>::min()};

  Position since = kNever;

  bool is_present() const { return since != kNever; }
  bool counts_for(Position row, VisibleFrom rule) const {
    if (rule == VisibleFrom::kSameUnit) return row.unit >= since.unit;
    return rule == VisibleFrom::kSameRow ? row >= since : row > since;
  }

  bool operator==(const Presence&) const = default;
};

}  // namespace penstock::lookup
