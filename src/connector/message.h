#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "base/batch.h"

namespace penstock::inline connector {

// A place from which a source can resume.
struct Cursor {
  Position through;        // Everything at or before this is done.
  Position final_through;  // Nothing at or before this can be orphaned. Never above `through`.
  // The source's own proof of the place: on a chain, the block's hash. Empty before the first unit.
  std::string anchor;
  // In the cursor from which a stream starts: which stream it is, such as "chain 137".
  std::string identity;
  // The source's own notes on the places before, by which it finds the last that survives a fork.
  std::string trail;
  // In a writer's checkpoint: the engine's notes on the keys by which its blocks were judged.
  std::string history;

  bool is_final() const { return through <= final_through; }
  bool operator==(const Cursor&) const = default;
};

// Cursors by stream.
using Checkpoint = std::map<std::string, Cursor, std::less<>>;

// Rows, never empty. They are not yet safe to commit: a Progress that covers them follows.
struct Rows {
  Batch batch;
  // Cursors inside the batch at which a commit may also end, ascending: on a chain, one for each
  // block that has rows.
  std::shared_ptr<const std::vector<Cursor>> resume_points;
};

// Everything of the stream through the cursor has been sent, even if that was nothing.
struct Progress {
  std::string stream;
  Cursor cursor;
  bool caught_up = false;  // No more is available now, so waiting for a fuller batch gains nothing.
};

// Everything of the stream after the cursor is orphaned; its replacement follows.
struct Rewind {
  std::string stream;
  Cursor cursor;
};

// Order holds within a stream and is unspecified across streams.
using Message = std::variant<Rows, Progress, Rewind>;

// Whatever each knows of finality.
inline bool same_place(const Cursor& left, const Cursor& right) {
  return left.through == right.through && left.anchor == right.anchor;
}

}  // namespace penstock::inline connector
