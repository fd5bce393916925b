#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

#include "base/log.h"
#include "engine/plan/plan.h"
#include "lookup/found_keys.h"

namespace penstock::engine {

// What is stored of a table's filling from one source.
struct FillingProgress {
  Cursor origin;
  Cursor cursor;
  std::string definition;
  std::optional<Cursor> earlier_pass;
  bool is_for_rebuild = false;  // The live pipeline does not fill the table.
};

// The filling of one dynamic table from one source. Like a sink it has a cursor, stored with its
// keys, and is given each row once; unlike one it commits before the rows go any further. For one
// thread at a time.
class TableFiller {
 public:
  // Takes over from any other running copy. It begins at `start`, unless it has a stored cursor and
  // would have found the same keys up to there.
  static Result<TableFiller> resume(const TableNode& node, const SourceNode& source,
                                    const Cursor& start, bool starts_now, const Log& log,
                                    std::stop_token stop);

  // In place of `resume`, to check rows against what another run finds. Empty if none has begun.
  static Result<std::optional<FillingProgress>> follow(const TableNode& node,
                                                       const std::string& source,
                                                       std::stop_token stop);

  const TableNode& node() const { return *node_; }
  const std::string& stream() const { return source_->name; }
  const Cursor& origin() const { return origin_; }
  const Cursor& cursor() const { return cursor_; }
  Cursor position() const;  // The same, for any thread.

  // `found` is what its query gave for the rows up to `to`.
  Result<> advance(const lookup::FoundKeys& found, const Cursor& to, std::stop_token stop);
  // Removes the keys found after `to`.
  Result<> rewind(const Cursor& to, std::stop_token stop);
  // Stores a cursor that has passed no key since it was last stored. That only saves reading those
  // rows again, so an outage is no failure.
  Result<> save(std::stop_token stop);

 private:
  using Clock = std::chrono::steady_clock;

  TableFiller(const TableNode& node, const SourceNode& source) : node_(&node), source_(&source) {}
  void move_to(const Cursor& cursor);
  Result<> check_earlier_pass(const Cursor& to, std::stop_token stop);
  Result<> save_at(const Cursor& cursor, std::stop_token stop);
  Result<> commit(lookup::TableCommit filling, const Cursor& to, std::stop_token stop);

  const TableNode* node_;
  const SourceNode* source_;
  Cursor origin_;
  Cursor cursor_;
  std::unique_ptr<std::mutex> moving_ = std::make_unique<std::mutex>();
  // While the source is read again: where the pass before ended, on blocks that may yet be
  // orphaned.
  std::optional<Cursor> earlier_pass_;
  bool is_saved_ = true;
  Clock::time_point next_save_;
};

}  // namespace penstock::engine
