#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "base/log.h"
#include "config/settings.h"
#include "connector/node_types.h"
#include "sinks/outbox/receiver.h"

namespace penstock::sinks::outbox {

// For a sink that sends rows on, where a repeat of all history would be a surprise.
inline constexpr config::Key kBackfillKey{
    "backfill", config::Kind::kBoolean, config::Use::kOptional,
    "whether it gets earlier rows, when it is added to a pipeline or a key to a table with "
    "backfill; false by default"};

struct Options {
  // Names the destination, with no secret in it. Another target has another position.
  std::string target;
  // Where that is. Only a digest of it is stored, by which a renamed sink finds its position.
  std::string address;
  bool is_table = false;  // It holds one row for each key.
  // For such a table: the column whose highest value stays, if any, and the setting that names it.
  std::string version_column;
  std::string way_to_order;
  // The most in one chunk. The bytes are those of the values, and one row may exceed them.
  std::int64_t chunk_rows = 100'000;
  std::size_t chunk_bytes = std::size_t{32} << 20U;
  // A chunk holds only the last of each key's rows.
  bool deduplicates = false;
  // An undo repeats the orphans that were deletes too, for a destination that keeps those as rows.
  bool undoes_deletes = false;
  // Final rows are kept until they are confirmed too, so that no restart changes a chunk's id.
  bool keeps_every_chunk = false;
  // Only a chunk with the same id replaces another. So it has one writer, a chunk that is kept is
  // always sent as it is, and no row is read again while the destination has it.
  bool only_appends = false;
  // Added to a pipeline that has run, it starts where the pipeline did, not where that is now.
  bool backfills = true;
  // If false, nothing outlives the run.
  bool keeps_position = true;
  // Set by `make_sink`.
  bool keeps_dead_letters = false;
  Log log;
  // Set by the engine; see Shard.
  std::string shard;
  std::function<Result<>()> check_is_held;
};

// A sink that delivers each row at least once, and takes back the orphans of a reorganisation. Its
// position, and what it needs for that, are in the pipeline's local state. Null after a mistake.
std::unique_ptr<Sink> make_sink(const NodeContext& node, const SinkInput& input, Options options,
                                std::unique_ptr<Receiver> receiver);

}  // namespace penstock::sinks::outbox
