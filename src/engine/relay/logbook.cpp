#include "engine/relay/logbook.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "engine/operation.h"
#include "engine/relay/row_codec.h"

namespace penstock::engine::relay {
namespace {

using std::chrono::seconds;

constexpr Share kAllRows;

std::chrono::sys_seconds now() {
  return std::chrono::floor<seconds>(std::chrono::system_clock::now());
}

}  // namespace

Logbook::Logbook(Sqlite database, Owner owner)
    : database_(std::move(database)),
      owner_(std::move(owner)),
      key_prefix_(fmt::format("{}:", fmt::join(owner_.key, ","))),
      outbox_(database_),
      journal_(database_, owner_.keys_recur, owner_.undoes_deletes) {}

Result<SinkState> Logbook::open(const std::optional<Clearing>& clearing) {
  const std::scoped_lock lock(mutex_);
  TRY(database_.transaction([&]() -> Result<> {
    if (auto stored = TRY(read_standing(database_))) {
      standing_ = *std::move(stored);
      // The last run may have given a parcel the present time without recording it.
      standing_.clock = std::max(standing_.clock, now());
      needs_later_time_ = true;
    } else {
      TRY(create_standing(database_, owner_.sink, owner_.target));
      TRY(outbox_.create());
      TRY(journal_.create());
    }
    ++standing_.epoch;
    // Rows that are cut into other parcels must not pass for repeats of the earlier ones.
    if (std::exchange(standing_.limits, owner_.limits) != owner_.limits || clearing)
      TRY(outbox_.relabel());
    if (!owner_.keys_recur) TRY(journal_.forget_final_rows());
    if (clearing) TRY(clear(standing_, *clearing));
    for (std::size_t writer = 0; writer < standing_.writers.size(); ++writer) {
      if (standing_.definitions != owner_.definitions) TRY(withdraw_refused(standing_, writer));
    }
    return write_standing(database_, standing_);
  }));
  return standing_.as_state();
}

Result<> Logbook::store(const SinkState& state) {
  return update([&](Standing& standing) -> Result<> {
    if (state.routing != standing.as_state().routing) {
      standing.writers = std::vector<WriterStanding>(state.writers.size());
      TRY(outbox_.relabel());
    }
    for (const auto& [writer, checkpoint] : std::views::zip(standing.writers, state.writers)) {
      (writer.staged ? *writer.staged : writer.confirmed) = checkpoint;
      writer.confirmed.insert(checkpoint.begin(), checkpoint.end());
    }
    standing.origin = state.origin;
    standing.routing_key = state.routing.key;
    standing.definitions = state.definitions;
    return {};
  });
}

Result<bool> Logbook::meet(const Incarnation& incarnation) {
  bool starts_over = false;
  TRY(update([&](Standing& standing) -> Result<> {
    const std::string before = std::exchange(standing.incarnation, incarnation.id);
    starts_over = !before.empty() && before != incarnation.id && incarnation.is_empty;
    if (!starts_over) return {};
    for (const std::string& stream : TRY(journal_.streams())) {
      TRY(journal_.settle(kAllRows, stream, Position::end_of(INT64_MAX)));
    }
    TRY(journal_.forget_final_rows());
    standing.writers = std::vector<WriterStanding>(standing.writers.size());
    return outbox_.remove_through(kAllRows, INT64_MAX);
  }));
  return starts_over;
}

Checkpoint Logbook::position(std::size_t writer) {
  const std::scoped_lock lock(mutex_);
  return standing_.writers[writer].furthest();
}

Result<> Logbook::stage_undo(std::size_t writer, const Rewind& rewind) {
  return update([&](Standing& standing) -> Result<> {
    Checkpoint checkpoint = standing.writers[writer].furthest();
    Cursor& cursor = checkpoint[rewind.stream];
    if (cursor.through <= rewind.cursor.through) return {};
    if (rewind.cursor.through < cursor.final_through) {
      return fail(fmt::format("source '{}' went back to block {}, but its rows through {} were "
                              "final and cannot be taken back",
                              rewind.stream, rewind.cursor.through.unit, cursor.final_through.unit),
                  "check the endpoint; to start over, empty the destination and use --clear-state");
    }
    cursor = rewind.cursor;
    standing.writers[writer].staged = std::move(checkpoint);
    return undo(standing, share_of(writer), rewind.stream, rewind.cursor.through);
  });
}

Result<> Logbook::stage(std::size_t writer, const Commit& commit) {
  return update([&](Standing& standing) {
    standing.writers[writer].staged = commit.checkpoint;
    return record(standing, commit, /*is_to_be_sent=*/true);
  });
}

Result<std::optional<Outbox::Waiting>> Logbook::next_parcel(std::size_t writer,
                                                            std::int64_t after) {
  const std::scoped_lock lock(mutex_);
  TRY(check_epoch());
  return outbox_.next(share_of(writer), after, owner_.limits);
}

Result<> Logbook::confirm_part(std::size_t writer, std::int64_t number, bool is_rest_refused) {
  return update([&](Standing& standing) {
    standing.writers[writer].is_refused = is_rest_refused;
    return outbox_.remove_through(share_of(writer), number);
  });
}

Result<> Logbook::confirm(std::size_t writer) {
  return update([&](Standing& standing) -> Result<> {
    TRY(outbox_.remove_through(share_of(writer), INT64_MAX));
    return advance(standing, writer, standing.writers[writer].furthest());
  });
}

Stamp Logbook::new_stamp() {
  const std::scoped_lock lock(mutex_);
  return stamp(standing_, /*undoes=*/false);
}

Result<> Logbook::record_sent(std::size_t writer, const Commit& commit) {
  return update([&](Standing& standing) -> Result<> {
    if (owner_.keys_recur) TRY(record(standing, commit, /*is_to_be_sent=*/false));
    return advance(standing, writer, commit.checkpoint);
  });
}

void Logbook::note_failure() {
  const std::scoped_lock lock(mutex_);
  needs_later_time_ = true;
}

Result<> Logbook::update(const std::function<Result<>(Standing&)>& change) {
  const std::scoped_lock lock(mutex_);
  Standing changed = standing_;
  auto done = database_.transaction([&]() -> Result<> {
    TRY(check_epoch());
    TRY(change(changed));
    return write_standing(database_, changed);
  });
  if (done) standing_ = std::move(changed);
  needs_later_time_ |= !done;
  return done;
}

Result<> Logbook::check_epoch() {
  if (TRY(database_.integer("SELECT epoch FROM sink")) == standing_.epoch) return {};
  return fail("another copy of the pipeline has taken over", "run only one");
}

Share Logbook::share_of(std::size_t writer) const {
  return {static_cast<std::int64_t>(writer), std::ssize(standing_.writers)};
}

Stamp Logbook::stamp(Standing& standing, bool undoes) {
  const bool must_be_later = std::exchange(needs_later_time_, undoes) || undoes;
  standing.clock = std::max(now(), standing.clock + seconds(must_be_later ? 1 : 0));
  return Stamp::at(standing.clock);
}

// Newest first, so that of a key's final rows only the last is written.
Result<> Logbook::record(Standing& standing, const Commit& commit, bool is_to_be_sent) {
  const Stamp shared = is_to_be_sent ? stamp(standing, /*undoes=*/false) : Stamp();
  for (const Batch& batch : commit.batches) {
    const std::int64_t shape = TRY(outbox_.shape_of(*batch.rows->schema()));
    const std::int64_t first_number =
        std::exchange(standing.next_number, standing.next_number + batch.size());
    const std::int64_t final_rows =
        batch.count_through(commit.checkpoint.at(batch.stream).final_through);
    const OperationReader operations(*batch.rows);
    KeyReader keys(*batch.rows, owner_.key);
    absl::flat_hash_set<std::string> final_keys;
    for (std::int64_t row = batch.size() - 1; row >= 0; --row) {
      const Position position = batch.positions[row];
      const std::string_view values = keys.key(row);
      const std::string key = owner_.key.empty() ? "" : key_prefix_ + std::string(values);
      const bool is_kept = row < final_rows && owner_.keys_recur && final_keys.insert(key).second;
      if (!is_to_be_sent && !is_kept) continue;
      const std::int64_t route = key.empty() ? route_of_unit(position.unit) : route_of_key(values);
      const Journal::Entry entry{first_number + row,
                                 key,
                                 operations.deletes(row),
                                 {route, shape, encode_row(*batch.rows, row)}};
      if (is_to_be_sent) TRY(outbox_.add(entry.number, entry.row, shared));
      if (is_kept) TRY(journal_.add_final(entry));
      if (row >= final_rows) TRY(journal_.add(entry, batch.stream, position));
    }
  }
  return {};
}

Result<> Logbook::undo(Standing& standing, Share share, const std::string& stream, Position after) {
  std::optional<Stamp> shared;
  return journal_.undo(share, stream, after, [&](const StoredRow& row, std::string_view operation) {
    if (!shared) shared = stamp(standing, /*undoes=*/true);
    return outbox_.add(standing.next_number++, row, *shared, operation);
  });
}

Result<> Logbook::advance(Standing& standing, std::size_t writer, Checkpoint checkpoint) {
  for (const auto& [stream, cursor] : checkpoint) {
    TRY(journal_.settle(share_of(writer), stream, cursor.final_through));
  }
  standing.writers[writer] = {std::move(checkpoint)};
  return {};
}

// New SQL is how a user gets past rows that the destination refuses, so their commit is read again.
// What was taken of it may not come again, and so is undone unless it is final.
Result<> Logbook::withdraw_refused(Standing& standing, std::size_t writer) {
  auto& [confirmed, staged, is_refused] = standing.writers[writer];
  const Share share = share_of(writer);
  if (!staged || !is_refused || TRY(outbox_.holds_an_undo(share))) return {};
  TRY(journal_.forget_unsent(share));
  TRY(outbox_.remove_writes(share));
  for (const auto& [stream, cursor] : confirmed) TRY(undo(standing, share, stream, cursor.through));
  staged.reset();
  is_refused = false;
  return {};
}

Result<> Logbook::clear(Standing& standing, const Clearing& clearing) {
  for (std::size_t writer = 0; writer < standing.writers.size(); ++writer) {
    if (standing.writers[writer].is_refused) TRY(journal_.forget_unsent(share_of(writer)));
  }
  TRY(outbox_.remove_writes(kAllRows));
  for (const std::string& stream : TRY(journal_.streams())) {
    const auto spared = clearing.spared_through.find(stream);
    const Position last = spared == clearing.spared_through.end() ? Position() : spared->second;
    TRY(undo(standing, kAllRows, stream, last));
    TRY(journal_.settle(kAllRows, stream, last));
  }
  standing.origin.clear();
  standing.definitions.clear();
  standing.writers = std::vector<WriterStanding>(1);
  return {};
}

}  // namespace penstock::engine::relay
