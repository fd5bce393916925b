#pragma once

// A source whose partitions the copies of a pipeline share out among themselves.

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/log.h"
#include "connector/source.h"

namespace penstock::inline connector {

using PartitionIds = std::vector<std::int32_t>;        // Ascending.
using Offsets = std::map<std::int32_t, std::int64_t>;  // By partition, the next one to read.

// One partition. Its unit is the offset, and all of it is final. It starts at the group's offset,
// which no sink is behind unless it has a position of its own.
class Partition : public Source {};

struct Rebalance {
  bool is_gain = false;
  PartitionIds partitions;  // May be none.
};

// This process's place in a group, which it leaves on destruction. One thread drives it, but any
// may call `claim` and `is_vouched_for`.
class Membership {
 public:
  virtual ~Membership() = default;

  // After a loss, call `release` before the next `poll`; the group waits for that.
  virtual Result<std::optional<Rebalance>> poll(std::chrono::milliseconds patience) = 0;
  virtual Result<> release() = 0;

  // For a partition that was gained and is not released: has the group confirm that, and returns
  // the group's offset. Empty if the group is changing, or has dropped this member.
  virtual Result<std::optional<std::int64_t>> claim(std::int32_t partition) = 0;
  // These two are false in the same cases.
  virtual Result<bool> commit(const Offsets& offsets) = 0;
  // Sets all the group's offsets to where a new pipeline starts.
  virtual Result<bool> start_over() = 0;
  // A commit has succeeded so recently that the group cannot have dropped this member since.
  virtual bool is_vouched_for() const = 0;

  virtual Result<Offsets> ends(const PartitionIds& partitions) = 0;
};

// Only its partitions are read. `locate` checks that they can be.
class PartitionedSource : public Source {
 public:
  virtual Result<PartitionIds> partitions(std::stop_token stop) = 0;
  // Stored, as part of a shard's name.
  virtual std::string name_of(std::int32_t partition) const = 0;
  virtual std::unique_ptr<Partition> open(std::int32_t partition, std::int64_t first_offset,
                                          const Log& log) const = 0;
  virtual Result<std::unique_ptr<Membership>> join() const = 0;

  Result<Cursor> surviving(const Cursor& cursor, std::stop_token /*stop*/) final { return cursor; }
  std::unique_ptr<Reader> read(ReadRequest /*request*/) final { return nullptr; }
};

inline bool is_partition(const Source& source) {
  return dynamic_cast<const Partition*>(&source) != nullptr;
}

inline bool is_partitioned(const Source& source) {
  return dynamic_cast<const PartitionedSource*>(&source) != nullptr;
}

}  // namespace penstock::inline connector
