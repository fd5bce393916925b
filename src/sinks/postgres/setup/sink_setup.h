#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "connector/sink.h"
#include "sinks/postgres/destination.h"

namespace penstock::sinks::pg {

// The table that a pipeline file asks for.
struct Request {
  Table table;
  std::vector<std::string> upstream_key;
  bool adds_columns = false;
  bool has_blocks = false;    // Its rows can be orphaned.
  bool gets_orphans = false;  // And it may get them before they are final.
  bool gets_revisions = false;
  std::optional<aggregate::Spec> aggregate;
  std::vector<std::string> identities;  // Digests by which a position may name what feeds it.
  std::string extent;                   // As in SinkInput.
  bool is_shadow = false;               // The table is a rebuild's.
};

// Finds what would make opening, a write or an undo fail. It changes nothing in the
// database. Fills in the key, rule and storage of `destination`, and returns the cursors that
// opening would.
Result<connector::SinkState> check_sink(const Request& request, Destination& destination,
                                        bool clear_state, std::stop_token stop);

// Creates what is missing, takes over from any other copy, and fills in `destination`.
Result<connector::SinkState> open_sink(const Request& request, Destination& destination,
                                       const std::optional<connector::Clearing>& clearing,
                                       std::stop_token stop);

// In one transaction: gives the position, its journal and its dead letters the sink's names.
Result<> adopt_position(const Request& request, Destination& destination,
                        const connector::Adoption& adoption, std::stop_token stop);

// In one transaction: undoes the shards' rows after the new position, and stores it in their place.
Result<> merge_shards(const Request& request, Destination& destination,
                      const connector::ShardMerge& merge, std::stop_token stop);

}  // namespace penstock::sinks::pg
