#pragma once

#include <cstdint>
#include <stop_token>
#include <utility>
#include <vector>

#include "connector/sink.h"
#include "sinks/postgres/client.h"
#include "sinks/postgres/destination.h"

namespace penstock::sinks::pg {

// After `check_sink`: the stored positions that the destination's own must not stand beside.
Result<connector::OverlappingShards> find_overlapping(const Destination& to, std::stop_token stop);

// For a sink without a position: fails if a job's shards wrote its table under another sink's name.
Result<> check_sink_was_not_renamed(Connection& connection, const Destination& to,
                                    std::stop_token stop);

// The sink's other shards, while it opens. The transaction holds the schema's lock, so none of them
// can start meanwhile.
class OtherShards {
 public:
  // Holds off the overlapping shards' commits until the transaction ends. Follows
  // `Positions::prepare`.
  static Result<OtherShards> lock(Connection& connection, const Destination& to,
                                  std::stop_token stop);

  // Whether other shards of the same job have begun.
  bool has_siblings() const { return has_siblings_; }
  // Fails, so that the start is judged again, unless the overlapping shards stand just there.
  Result<> expect(const std::vector<connector::ShardPosition>& expected) const;
  // Takes back the overlapping shards' rows after `kept`.
  Result<> undo_after(const connector::Checkpoint& kept) const;
  // Deletes the overlapping shards' positions, after which their commits fail. Returns their sink
  // ids.
  Result<std::vector<std::int64_t>> retire() const;

 private:
  OtherShards(Connection& connection, const Destination& to, std::stop_token stop)
      : connection_(connection), to_(to), stop_(std::move(stop)) {}

  Connection& connection_;
  const Destination& to_;
  std::stop_token stop_;
  std::vector<std::int64_t> overlapping_ids_;
  bool has_siblings_ = false;
};

}  // namespace penstock::sinks::pg
