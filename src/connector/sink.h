#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/error.h"
#include "connector/message.h"
#include "connector/routing.h"

namespace penstock::inline connector {

// Corrects rows of blocks that a writer has had, now that more keys count for those blocks.
//
// With a key, the keys of `before` go. Each row of `after` is the one that its block leaves for its
// key, so it replaces any other of that block that the rule for conflicts does not rank higher.
//
// Without one, the rows of `after` take the place of those of `before` that have their position.
struct Revision {
  struct Columns {
    std::vector<std::string> changing;  // The others stay as they are stored.
    std::vector<std::string> identity;  // These tell which of the source's rows a row is from,
    std::vector<std::string> variants;  // and these, which of that one's rows it is.
    bool key_is_shared = false;         // By several of the source's rows,
    bool key_recurs = false;            // and by several blocks.
  };

  Batch before;
  Batch after;
  Columns columns;
  // What is stored of the rows through here may differ from `before`, and is found by its identity.
  Position unsure_through;
};

// One writer's unit of work. Its parts take effect in this order, all or none.
struct Commit {
  std::optional<Rewind> rewind;  // Undo whatever was committed after this cursor.
  std::vector<Batch> batches;    // None if only the position moves.
  Checkpoint previous;           // Where the writer stands before it.
  Checkpoint checkpoint;         // Where the writer then stands.
  std::optional<Revision> revision;
};

// Driven by one thread. The engine owns batching, routing and backoff.
class SinkWriter {
 public:
  virtual ~SinkWriter() = default;

  // Before `begin`: how far its rows have arrived, in each stream where that is short of its
  // position.
  virtual Checkpoint arrived() { return {}; }
  // Before the first commit: finishes whatever an earlier run left half done.
  virtual Result<> begin(std::stop_token /*stop*/) { return {}; }
  // After its last commit, or when no other has followed one for a while: finishes what it put off.
  virtual Result<> rest(std::stop_token /*stop*/) { return {}; }
  // Success: the commit survives a crash. Failure: it may or may not have happened.
  // A sink whose stored position is not `commit.previous` fails with Retry::kResume.
  virtual Result<> commit(const Commit& commit, std::stop_token stop) = 0;
  // Settles a failed commit: true if it happened after all. Otherwise the engine repeats it.
  virtual Result<bool> recover(const Commit& commit, std::stop_token stop) = 0;
};

// A digest of each source and transform that feeds a sink, by name.
using Definitions = std::map<std::string, std::string>;

// What else a later run, or another sink, needs to know of it; see notes.h.
using Notes = std::map<std::string, std::string>;

// What a sink remembers between runs.
struct SinkState {
  Checkpoint origin;  // Where it began each stream. For a new sink, where the pipeline did.
  Routing routing;    // How rows were divided among the writers.
  std::vector<Checkpoint> writers;  // One for each; a stream not yet started is absent.
  Definitions definitions;          // As they were when it last ran.
  Notes notes;                      // Likewise.

  bool operator==(const SinkState&) const = default;
};

struct Batching {
  std::int64_t max_rows = 20'000;
  // With this many, a commit is due as soon as no more rows are waiting.
  std::optional<std::int64_t> enough_rows;
  std::size_t max_bytes = std::size_t{32} << 20U;
  std::size_t queue_bytes = std::size_t{8} << 20U;  // What may wait for a writer that is busy.
  std::chrono::milliseconds max_delay{1000};
  bool flush_when_caught_up = true;
};

// How a sink takes history: rows that come after those of later blocks.
struct Overwriting {
  struct Condition {
    std::string column;
    std::string comparison;  // With the incoming value on its left.
  };

  bool takes_history = true;
  bool keeps_rows = false;  // Otherwise their order is of no consequence.
  bool reads_rows = false;  // It can tell whether it has one already.
  bool adds_up = false;     // It keeps totals, so its key only routes, and no row replaces another.
  bool only_appends = false;  // Each row is kept beside the others, whatever its key.
  bool replaces = true;       // A key's stored row gives way, if the conditions hold.
  std::vector<Condition> conditions;
  // The setting by which the newest row stays, with {} for a column of block numbers. Empty if the
  // sink has none.
  std::string way_to_order;
};

// Starting over: the positions go, and the rows stay unless they are orphaned.
struct Clearing {
  // By stream. The rows after it are undone, as are those of another stream that are not final.
  std::map<std::string, Position> kept_through;
  // If some kept rows are not final: each stream's new name, under which its journal stays, and its
  // cursor by that name.
  std::map<std::string, std::string> renamed;
  Checkpoint cursors;
  std::map<std::string, Position> starts_after;  // By stream: what follows is read again.
};

// A position that is stored beside a sink's own, or is its own.
struct StoredSink {
  enum class Writes : std::uint8_t { kElsewhere, kHere, kUnknown };

  std::string pipeline;
  std::string sink;
  std::string shard;
  Writes writes = Writes::kElsewhere;
  bool follows_name = false;  // A sink of its names goes on from it, though it wrote elsewhere.
  SinkState state;            // Its writers are blank if its rows are gone.
  std::string way_to_forget;
};

// What a sink finds where it keeps its position.
struct Survey {
  std::string destination;           // Equal for sinks of one run that write to the same place.
  std::string table;                 // For messages. Empty if rows are only sent on.
  bool can_undo_for_others = false;  // See `Sink::rewind_other`.
  std::string way_to_empty;          // Empty unless the table may have rows.
  bool has_stray_rows = false;       // Penstock wrote them, but no position says which they are.
  std::vector<StoredSink> sinks;     // Those that write here, and those of the pipeline's name.
};

// A sink takes a position, with its journal, that is stored under other names.
struct Adoption {
  std::string pipeline;
  std::string sink;
  std::map<std::string, std::string> streams;  // The new name of each that has one.
  Notes notes;                                 // Added to the stored ones, in the same step.
};

// A part of a pipeline's rows that is written on its own, with its own positions and takeover.
struct Shard {
  std::string name;  // Stored. Empty for a pipeline that is not divided.
  // It passes from process to process, so a position in local state would mislead.
  bool moves = false;
  // For one that moves: fails while it may have passed on. A sink with no takeover must ask.
  std::function<Result<>()> check_is_held;
};

struct ShardPosition {
  std::string shard;
  SinkState state;          // Without its routing. No writer's checkpoint is blank.
  Checkpoint floor;         // Rows at or before each cursor's `through` cannot be undone.
  std::string incarnation;  // Of the destination that it wrote to, if the position outlives that.

  bool operator==(const ShardPosition&) const = default;
};

// The positions that a sink's own must not stand beside; see `shards_overlap`.
struct OverlappingShards {
  std::vector<ShardPosition> positions;
  bool are_local = false;  // Those of other machines are not seen.
  bool can_undo = true;    // The sink that takes their place can undo their rows.
  std::string way_to_start_over;
};

// An undivided sink takes the place of its shards.
struct ShardMerge {
  std::vector<ShardPosition> shards;  // As `overlapping` gave them.
  SinkState state;                    // Has one writer. The shards' rows after it are undone.
};

// What a sink can tell of rows that its position has passed.
enum class Arrival : std::uint8_t {
  kUnknown,
  kStored,   // Its table has their keys.
  kMissing,  // It lacks one.
  kQueued,   // The destination has not confirmed them yet.
};

class DeadLetterStore;

// The engine repeats any call that fails with Retry::kBackoff.
class Sink {
 public:
  virtual ~Sink() = default;

  // The same sink for one shard, not yet open. Several may run at once, and this one outlives them.
  virtual std::unique_ptr<Sink> for_shard(const Shard& shard) const = 0;

  // For a sink whose state is not at its destination: finds what would make a write fail there. A
  // start does not wait for this to pass.
  virtual Result<> reach(std::stop_token /*stop*/) { return {}; }
  // Before `check`, if no row of this run can be orphaned.
  virtual void expect_only_final_rows() {}
  // Finds what would make `open` or a write fail, changing nothing. Returns the cursors that
  // `open` would, so that a start can be refused before it has taken over.
  virtual Result<std::optional<SinkState>> check(bool clear_state, std::stop_token stop) = 0;
  // After `check`. These two change nothing.
  virtual Result<Survey> survey(std::stop_token /*stop*/) { return Survey(); }
  virtual Result<OverlappingShards> overlapping(std::stop_token /*stop*/) {
    return OverlappingShards();
  }
  // At any time, for a sink with its state in Postgres: what tells that state from any other. It is
  // blank if there is none yet.
  virtual Result<std::optional<std::string>> state_id(std::stop_token /*stop*/) const {
    return std::nullopt;
  }
  // Before `open`. A repeat does no harm.
  virtual Result<> adopt(const Adoption& /*adoption*/, std::stop_token /*stop*/) { return {}; }
  // Before `open`, for a sink that has overlapping shards. Fails with Retry::kResume if they have
  // moved.
  virtual Result<> merge_shards(const ShardMerge& /*merge*/, std::stop_token /*stop*/) {
    return {};
  }
  // Creates what is missing and takes over from any other running copy. Returns the stored state
  // (blank at first, or after a clearing), or nothing if this kind of sink stores none.
  virtual Result<std::optional<SinkState>> open(const std::optional<Clearing>& clearing,
                                                std::stop_token stop) = 0;
  // Replaces the stored state. No writer is at work meanwhile.
  virtual Result<> store(const SinkState& state, std::stop_token stop) = 0;

  // After `open`: takes another sink of its table back from `from`, as that would itself. False if
  // it stands elsewhere by now, or wrote under another key or rule.
  virtual Result<bool> rewind_other(const StoredSink& /*other*/, const Cursor& /*from*/,
                                    const Rewind& /*rewind*/, std::stop_token /*stop*/) {
    return false;
  }

  // After `check` or `open`: the columns whose equal values must reach one writer, in order.
  virtual std::vector<std::string> key() const = 0;
  // At any time. It may change with `check`, as the key may.
  virtual Overwriting overwriting() const { return {}; }
  // At any time, without connecting: what a new destination would hold after these rows.
  virtual Result<std::shared_ptr<arrow::RecordBatch>> preview(const Batch& rows) const {
    return rows.rows;
  }
  // After `check`, for rows of one position. It changes nothing.
  virtual Result<Arrival> look_for(const Batch& /*rows*/, std::stop_token /*stop*/) {
    return Arrival::kUnknown;
  }

  // At any time: one store for the sink, and one for each of its shards. It changes nothing.
  virtual Result<std::vector<std::shared_ptr<DeadLetterStore>>> dead_letters(
      std::stop_token /*stop*/) {
    return {};
  }

  // After `open`: whether the destination takes different keys for one, which no routing can
  // follow.
  virtual bool needs_one_writer() const { return false; }
  // After `open`, for a sink that gets only new rows if it is added later: how far sinks that the
  // pipeline may no longer have had come. Empty for one that backfills.
  virtual std::optional<Checkpoint> joins_after() const { return std::nullopt; }
  // After `open`. Makes no connection yet.
  virtual std::unique_ptr<SinkWriter> writer(std::size_t index) = 0;
};

}  // namespace penstock::inline connector
