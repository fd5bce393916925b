#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/environment.h"
#include "base/error.h"

namespace penstock::inline connector {

// Inclusive. Empty if `last` is just below `first`.
struct Blocks {
  std::int64_t first = 0;
  std::int64_t last = -1;

  bool empty() const { return last < first; }
  bool operator==(const Blocks&) const = default;
};

// One shard's part of a bounded job.
struct Slice {
  static constexpr std::int64_t kMostShards = 10'000;

  std::int64_t index = 0;
  std::int64_t count = 1;
  std::map<std::string, Blocks, std::less<>> job;  // All shards' blocks, by source.

  // From the value of --shard. `job` is left empty.
  static Result<Slice> from_flag(std::string_view text, const Environment& environment);
  // Empty if `name` is that of another kind of shard, or of none.
  static Result<std::optional<Slice>> from_name(std::string_view name);

  // Its positions are stored under this.
  std::string name() const;
  Blocks blocks_of(const std::string& source) const;
  bool is_of_same_job(const Slice& other) const { return count == other.count && job == other.job; }
  // "4 shards over blocks 0 to 99 of 'logs'"
  std::string describe_job() const;
};

// Whether the positions under two names of shards may cover the same rows: those of an undivided
// pipeline and of a slice, or of slices of different jobs.
Result<bool> shards_overlap(std::string_view one, std::string_view other);

}  // namespace penstock::inline connector
