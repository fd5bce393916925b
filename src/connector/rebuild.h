#pragma once

// A rebuild fills a shadow table for each of some sinks, beside the pipeline that runs, and then
// swaps them all in at once.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "connector/sink.h"

namespace penstock::inline connector {

// The name under which the shadow tables' positions are stored. No pipeline can have it.
inline std::string shadow_pipeline(const std::string& pipeline) { return pipeline + " (rebuild)"; }

// Lists are in the order of its sinks. The engine repeats any call that fails with Retry::kBackoff.
class Rebuild {
 public:
  // Where a shadow table begins.
  struct Start {
    std::string text;  // Equal only if the same blocks are read.
    // If no row can be from before `first_block`: the columns that hold a row's block.
    std::vector<std::string> block_columns;
    std::int64_t first_block = 0;
    // If the new table gets only the rows of the keys that are listed now: those, one on each line.
    std::optional<std::string> listed_keys;
    std::vector<std::string> constant_columns;  // They get one value in all rows.
    std::vector<std::string> same_constants;    // Those of them that got the same one before.
    bool may_reject = false;  // Rows that the old table has taken may become dead letters.
  };
  using CatchUp = std::function<Result<bool>(std::span<const SinkState>)>;

  virtual ~Rebuild() = default;

  // Where the tables that are to be replaced stand.
  virtual Result<std::vector<SinkState>> live_states(std::stop_token stop) = 0;
  // Fails, changing nothing, if the swap would lose something. A shadow table that is there already
  // is kept if it was begun under the same definition and from the same start.
  virtual Result<> prepare(std::span<const Start> starts, std::stop_token stop) = 0;
  // Writes a shadow table. It is not yet open.
  virtual std::unique_ptr<Sink> shadow(std::size_t sink) const = 0;
  // Once the shadow tables have the history: does what is slow and has to precede the swap.
  virtual Result<> settle(std::stop_token stop) = 0;
  // Holds back the live tables' commits while `catch_up` brings the shadow tables as far, and swaps
  // if it did. Their writers must have ended by then.
  virtual Result<bool> swap(const CatchUp& catch_up, std::stop_token stop) = 0;
};

// What a Sink also implements if its table can be rebuilt. It refuses a table that was rebuilt to
// be rid of its definition.
class Rebuildable {
 public:
  enum class Stage : std::uint8_t {
    kNew,      // No sink has written its table.
    kLive,     // One has.
    kSwapped,  // It was rebuilt under this definition, and no run has opened it since.
  };

  virtual ~Rebuildable() = default;

  // Stored as a note, by which a rebuild tells the sink's columns from its user's.
  virtual std::string columns_note() const = 0;

  virtual Result<Stage> stage(std::stop_token stop) const = 0;
  // Drops its shadow table. False if there was none.
  virtual Result<bool> cancel_rebuild(std::stop_token stop) const = 0;
  // `sinks` includes this one. Fails if one transaction cannot swap them all.
  virtual Result<std::unique_ptr<Rebuild>> rebuild(std::span<Rebuildable* const> sinks) const = 0;
};

inline Rebuildable* as_rebuildable(Sink& sink) { return dynamic_cast<Rebuildable*>(&sink); }

}  // namespace penstock::inline connector
