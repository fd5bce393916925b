#include "sinks/outbox/state_store.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

#include "connector/operation.h"
#include "connector/streams.h"
#include "sinks/outbox/row_codec.h"

namespace penstock::sinks::outbox {
namespace {

using std::chrono::seconds;

constexpr Share kAllRows;

std::chrono::sys_seconds now() {
  return std::chrono::floor<seconds>(std::chrono::system_clock::now());
}

// Makes a batch's rows into entries. Their key is the one by which the engine chose their writer,
// which is the former one while writers are brought level.
class Entries {
 public:
  Entries(const Batch& batch, std::int64_t shape, OutboxState& saved)
      : batch_(batch),
        shape_(shape),
        first_number_(std::exchange(saved.next_number, saved.next_number + batch.size())),
        has_key_(!saved.routing_key.empty()),
        prefix_(Journal::key_prefix(saved.routing_key)),
        keys_(*batch.rows, saved.routing_key),
        operations_(*batch.rows) {}

  // Both are valid until the next call.
  std::string_view key(std::int64_t row) {
    if (has_key_) (key_ = prefix_) += keys_.key(row);
    return key_;
  }

  Journal::Entry entry(std::int64_t row) {
    const Position position = batch_.positions[row];
    const std::int64_t route =
        has_key_ ? route_of_key(keys_.key(row)) : route_of_unit(position.unit);
    return {first_number_ + row, key(row), operations_.deletes(row),
            batch_.stream,       position, {route, shape_, encode_row(*batch_.rows, row)}};
  }

 private:
  const Batch& batch_;
  std::int64_t shape_;
  std::int64_t first_number_;
  bool has_key_;
  std::string prefix_;
  KeyReader keys_;
  OperationReader operations_;
  std::string key_;
};

// The routes of a commit's keys. None without a key.
absl::flat_hash_set<std::int64_t> key_routes(const Commit& commit, const OutboxState& saved) {
  absl::flat_hash_set<std::int64_t> routes;
  if (saved.routing_key.empty()) return routes;
  for (const Batch& batch : commit.batches) {
    KeyReader keys(*batch.rows, saved.routing_key);
    for (std::int64_t row = 0; row < batch.size(); ++row)
      routes.insert(route_of_key(keys.key(row)));
  }
  return routes;
}

// Empty for a row that was kept from before a change of the key.
std::string journal_key(const arrow::RecordBatch& row, const std::vector<std::string>& key) {
  const auto is_column = [&](const std::string& name) {
    return row.GetColumnByName(name) != nullptr;
  };
  if (key.empty() || !std::ranges::all_of(key, is_column)) return {};
  return Journal::key_prefix(key).append(KeyReader(row, key).key(0));
}

void drop_final_cleared_streams(OutboxState& saved) {
  const Checkpoint streams = saved.writers.front().confirmed;
  for (const std::string& stream : std::views::keys(streams)) {
    const auto is_done = [&](const WriterState& writer) {
      return !writer.staged && writer.confirmed.contains(stream) &&
             writer.confirmed.at(stream).is_final();
    };
    if (!is_cleared(stream) || !std::ranges::all_of(saved.writers, is_done)) continue;
    for (WriterState& writer : saved.writers) writer.confirmed.erase(stream);
  }
}

}  // namespace

StateStore::StateStore(std::shared_ptr<Database> database, Owner owner)
    : database_(std::move(database)),
      owner_(std::move(owner)),
      outbox_(*database_),
      journal_(*database_, owner_.keys_recur, owner_.undoes_deletes, owner_.orders_by_position) {}

Result<SinkState> StateStore::open(const std::optional<Clearing>& clearing, std::stop_token stop) {
  const std::scoped_lock lock(mutex_);
  database_->heed(stop);
  TRY(database_->transaction([&]() -> Result<> {
    if (auto stored = TRY(read_state(*database_))) {
      saved_ = *std::move(stored);
      // The last run may have given a chunk the present time without recording it.
      saved_.clock = std::max(saved_.clock, now());
      needs_later_time_ = true;
    } else {
      TRY(create_state_tables(*database_));
      TRY(outbox_.create());
      TRY(journal_.create());
    }
    TRY(letters_.create_if_missing());
    if (owner_.keeps_only_letters) {
      TRY(outbox_.remove_through(kAllRows, kAnyRow));
      saved_.writers = std::vector<WriterState>(1);
    }
    ++saved_.epoch;
    saved_.sink = owner_.sink;
    saved_.target = owner_.target;
    saved_.destination = owner_.destination;
    drop_final_cleared_streams(saved_);
    // Rows that are cut into other chunks must not pass for repeats of the earlier ones.
    if (std::exchange(saved_.limits, owner_.limits) != owner_.limits) TRY(outbox_.relabel());
    if (!owner_.keys_recur) TRY(journal_.forget_final_rows());
    if (clearing) {
      TRY(start_over(saved_, *clearing));
      saved_.origin.clear();
    }
    for (std::size_t writer = 0; writer < saved_.writers.size(); ++writer) {
      if (saved_.definitions != owner_.definitions && !owner_.only_appends)
        TRY(withdraw_staged(saved_, writer));
    }
    letter_count_ = TRY(letters_.count());
    for (const std::int64_t route : TRY(letters_.routes())) letter_routes_.insert(route);
    return write_state(*database_, saved_);
  }));
  return saved_.as_state();
}

Result<> StateStore::store(const SinkState& state, std::stop_token stop) {
  return update(stop, [&](OutboxState& saved) -> Result<> {
    if (state.routing != saved.as_state().routing) {
      if (!owner_.only_appends) {
        saved.writers = std::vector<WriterState>(state.writers.size());
        TRY(outbox_.relabel());
      }
      if (state.routing.key == owner_.key)
        TRY(letters_.forget_other_keys(Journal::key_prefix(owner_.key)));
    }
    for (const auto& [writer, checkpoint] : std::views::zip(saved.writers, state.writers)) {
      (writer.staged ? *writer.staged : writer.confirmed) = checkpoint;
      writer.confirmed.insert(checkpoint.begin(), checkpoint.end());
    }
    // The rows after the position come again.
    for (std::size_t writer = 0; owner_.keeps_only_letters && writer < state.writers.size();
         ++writer) {
      const Share share{static_cast<std::int64_t>(writer), std::ssize(state.writers)};
      for (const auto& [stream, cursor] : state.writers[writer]) {
        TRY(letters_.undo(share, stream, cursor.through));
      }
    }
    saved.origin = state.origin;
    saved.routing_key = state.routing.key;
    saved.definitions = state.definitions;
    saved.notes = state.notes;
    return {};
  });
}

Result<> StateStore::adopt(const Adoption& adoption, std::stop_token stop) {
  const auto& names = adoption.streams;
  return update(stop, [&](OutboxState& saved) -> Result<> {
    saved.notes.insert(adoption.notes.begin(), adoption.notes.end());
    for (const auto& [before, now] : names) {
      TRY(journal_.rename_stream(before, now));
      TRY(letters_.rename_stream(before, now));
    }
    connector::rename_streams(saved.origin, names);
    connector::rename_streams(saved.definitions, names);
    for (WriterState& writer : saved.writers) {
      connector::rename_streams(writer.confirmed, names);
      if (writer.staged) connector::rename_streams(*writer.staged, names);
    }
    return {};
  });
}

Result<> StateStore::check_is_not_taken_over(std::stop_token stop) {
  const std::scoped_lock lock(mutex_);
  database_->heed(stop);
  return check_epoch();
}

Result<bool> StateStore::meet(const Incarnation& incarnation, std::stop_token stop) {
  bool is_another = false;
  TRY(update(stop, [&](OutboxState& saved) {
    const Incarnation before = std::exchange(saved.incarnation, incarnation);
    is_another = !before.empty() && before != incarnation;
    // It may be a copy of the old one, with that one's rows that are not final.
    return is_another ? start_over(saved, {}) : Result<>();
  }));
  return is_another;
}

WriterState StateStore::state_of(std::size_t writer) {
  const std::scoped_lock lock(mutex_);
  return saved_.writers[writer];
}

Result<StateStore::InTheWay> StateStore::stage_undo(std::size_t writer, const Rewind& rewind,
                                                    std::stop_token stop) {
  InTheWay letter;
  TRY(update(stop, [&](OutboxState& saved) -> Result<> {
    Checkpoint checkpoint = saved.writers[writer].furthest();
    Cursor& cursor = checkpoint[rewind.stream];
    if (cursor.through <= rewind.cursor.through) return {};
    if (rewind.cursor.through < cursor.final_through) {
      return fail(fmt::format("source '{}' went back to block {}, but its rows through {} were "
                              "final and cannot be taken back",
                              rewind.stream, rewind.cursor.through.unit, cursor.final_through.unit),
                  "check the endpoint; to start over, empty the destination and use --clear-state");
    }
    for (const auto& [number, route] : TRY(letters_.offered(share_of(writer)))) {
      if (TRY(letters_.is_touched_by_undo(number, rewind.stream, rewind.cursor.through)))
        letter = number;
    }
    if (letter) return {};
    cursor = rewind.cursor;
    saved.writers[writer].staged = std::move(checkpoint);
    return undo(saved, share_of(writer), rewind.stream, rewind.cursor.through);
  }));
  return letter;
}

Result<StateStore::InTheWay> StateStore::stage(std::size_t writer, const Commit& commit,
                                               std::stop_token stop) {
  InTheWay letter;
  TRY(update(stop, [&](OutboxState& saved) -> Result<> {
    if (!letter_routes_.empty()) {
      for (const auto& [number, route] : TRY(letters_.offered(share_of(writer)))) {
        if (key_routes(commit, saved).contains(route)) letter = number;
      }
    }
    if (letter) return {};
    saved.writers[writer].staged = commit.checkpoint;
    const Stamp shared = stamp(saved, /*undoes=*/false);
    for (const Batch& batch : commit.batches) {
      TRY(stage_rows(saved, batch, commit.checkpoint.at(batch.stream), shared));
    }
    return {};
  }));
  return letter;
}

Result<std::optional<Outbox::Waiting>> StateStore::next_chunk(std::size_t writer,
                                                              std::int64_t after,
                                                              std::stop_token stop) {
  const std::scoped_lock lock(mutex_);
  database_->heed(stop);
  TRY(check_epoch());
  return outbox_.next(share_of(writer), after, owner_.limits);
}

Result<> StateStore::note_progress(std::size_t writer, const SendProgress& progress,
                                   std::stop_token stop) {
  return update(stop, [&](OutboxState& saved) {
    saved.writers[writer].tried_through = progress.tried_through;
    saved.writers[writer].is_refused = progress.is_refused;
    return remove_arrived(writer, progress.arrived_through);
  });
}

Result<> StateStore::confirm(std::size_t writer, std::int64_t last_number, std::stop_token stop) {
  return update(stop, [&](OutboxState& saved) -> Result<> {
    TRY(remove_arrived(writer, last_number));
    return advance(saved, writer, saved.writers[writer].furthest());
  });
}

Result<> StateStore::isolate(std::size_t writer, const Outbox::Waiting& rejected,
                             const Error& reason, std::stop_token stop) {
  return update(stop, [&](OutboxState& saved) -> Result<> {
    const arrow::RecordBatch& rows = *rejected.chunk.rows;
    if (rows.num_rows() > 1) return outbox_.halve(share_of(writer), rejected);
    if (letter_count_ >= Letters::kMost) letter_count_ = TRY(letters_.count());
    if (letter_count_ >= Letters::kMost) {
      return fail(fmt::format("it has {} dead letters, which is the limit, and another row is "
                              "rejected: {}",
                              Letters::kMost, reason_of(reason)),
                  "replay them, or discard some with `penstock dead-letters`");
    }
    auto [row, place] = TRY(outbox_.take_out(rejected.first_number));
    TRY(journal_.remove(rejected.first_number));
    DeadLetter listed{.stream = place.stream,
                      .position = place.position,
                      .number = rejected.first_number,
                      .reason = reason_of(reason),
                      .rejected_at = now()};
    const Letters::Letter letter{.listed = std::move(listed),
                                 .key = journal_key(rows, saved.routing_key),
                                 .row = std::move(row),
                                 .deletes = OperationReader(rows).deletes(0)};
    ++letter_count_;
    if (!letter.key.empty()) letter_routes_.insert(letter.row.route);
    return letters_.add(letter);
  });
}

Result<> StateStore::inherit_letters(const std::vector<std::unique_ptr<Database>>& shards,
                                     std::stop_token stop) {
  TRY(update(stop, [&](OutboxState& /*saved*/) { return letters_.clear(); }));
  for (const auto& shard : shards) {
    if (!TRY(shard->has_table("letters"))) continue;
    for (std::int64_t first = 0;;) {
      auto page = TRY(Letters(*shard).read(first, DeadLetterStore::kPageSize));
      if (page.empty()) break;
      first = page.back().listed.number + 1;
      arrow::RecordBatchVector rows;
      for (const Letters::Letter& letter : page)
        rows.push_back(TRY(Outbox(*shard).decode(letter.row)));
      TRY(update(stop, [&](OutboxState& saved) -> Result<> {
        for (auto [letter, row] : std::views::zip(page, rows)) {
          letter.listed.number = saved.next_number++;
          letter.row.shape = TRY(outbox_.shape_of(*row->schema()));
          TRY(letters_.add(letter));
        }
        return {};
      }));
    }
  }
  return {};
}

bool StateStore::may_overtake_a_letter(const Commit& commit) {
  const std::scoped_lock lock(mutex_);
  return !letter_routes_.empty() &&
         std::ranges::any_of(key_routes(commit, saved_),
                             [&](std::int64_t route) { return letter_routes_.contains(route); });
}

Stamp StateStore::new_stamp() {
  const std::scoped_lock lock(mutex_);
  return stamp(saved_, /*undoes=*/false);
}

Result<> StateStore::record_sent(std::size_t writer, const Commit& commit, std::stop_token stop) {
  return update(stop, [&](OutboxState& saved) -> Result<> {
    for (const Batch& batch : commit.batches) {
      if (owner_.keys_recur) TRY(remember_final_rows(saved, batch));
    }
    return advance(saved, writer, commit.checkpoint);
  });
}

void StateStore::note_failure() {
  const std::scoped_lock lock(mutex_);
  needs_later_time_ = true;
}

Result<> StateStore::update(std::stop_token stop,
                            const std::function<Result<>(OutboxState&)>& change) {
  const std::scoped_lock lock(mutex_);
  database_->heed(stop);
  OutboxState changed = saved_;
  auto done = database_->transaction([&]() -> Result<> {
    TRY(check_epoch());
    if (letter_count_ > 0) {
      // A replay moves the clock too.
      const std::chrono::sys_seconds stored(
          seconds(TRY(database_->integer("SELECT clock FROM @sink"))));
      needs_later_time_ |= stored > changed.clock;
      changed.clock = std::max(changed.clock, stored);
    }
    TRY(change(changed));
    return write_state(*database_, changed);
  });
  if (done) saved_ = std::move(changed);
  needs_later_time_ |= !done;
  return done;
}

Result<> StateStore::check_epoch() {
  // A lower one was lost in a failover, which the next transaction reports.
  if (TRY(database_->integer("SELECT epoch FROM @sink")) <= saved_.epoch) return {};
  return taken_over();
}

Share StateStore::share_of(std::size_t writer) const {
  return {static_cast<std::int64_t>(writer), std::ssize(saved_.writers)};
}

Stamp StateStore::stamp(OutboxState& saved, bool undoes) {
  const bool must_be_later = std::exchange(needs_later_time_, undoes) || undoes;
  saved.clock = std::max(now(), saved.clock + seconds(must_be_later ? 1 : 0));
  return Stamp::at(saved.clock);
}

// A final row that a later undo may restore waits in the journal too, until it is confirmed.
Result<> StateStore::stage_rows(OutboxState& saved, const Batch& batch, const Cursor& through,
                                const Stamp& stamp) {
  Entries entries(batch, TRY(outbox_.shape_of(*batch.rows->schema())), saved);
  std::vector<std::string_view> cleared;
  for (const auto& [stream, cursor] : saved.writers.front().confirmed) {
    if (is_cleared(stream) && source_of(stream) == batch.stream && !cursor.is_final())
      cleared.emplace_back(stream);
  }
  for (std::int64_t row = 0; row < batch.size(); ++row) {
    const Journal::Entry entry = entries.entry(row);
    // Or a reorg would take the row back twice, and send it again in between.
    for (const std::string_view stream : cleared) TRY(journal_.supersede(entry, stream));
    TRY(outbox_.add(entry.number, entry.row, stamp, {batch.stream, entry.position}));
    if (owner_.keys_recur || through.final_through < entry.position) TRY(journal_.add(entry));
  }
  return {};
}

Result<> StateStore::remove_arrived(std::size_t writer, std::int64_t last_number) {
  if (!letter_routes_.empty()) TRY(letters_.note_overtakers(share_of(writer), last_number));
  return outbox_.remove_through(share_of(writer), last_number);
}

Result<> StateStore::remember_final_rows(OutboxState& saved, const Batch& batch) {
  Entries entries(batch, TRY(outbox_.shape_of(*batch.rows->schema())), saved);
  absl::flat_hash_set<std::string> newer;
  for (std::int64_t row = batch.size() - 1; row >= 0; --row) {
    if (newer.emplace(entries.key(row)).second) TRY(journal_.add_final(entries.entry(row)));
  }
  return {};
}

Result<> StateStore::undo(OutboxState& saved, Share share, const std::string& stream,
                          Position after) {
  TRY(letters_.undo(share, stream, after));
  std::optional<Stamp> shared;
  return journal_.undo(share, stream, after, [&](const StoredRow& row, std::string_view operation) {
    if (!shared) shared = stamp(saved, /*undoes=*/true);
    return outbox_.add(saved.next_number++, row, *shared, {}, operation);
  });
}

Result<> StateStore::advance(OutboxState& saved, std::size_t writer, Checkpoint checkpoint) {
  for (const auto& [stream, cursor] : checkpoint) {
    TRY(journal_.settle(share_of(writer), stream, cursor.final_through));
  }
  saved.writers[writer] = {std::move(checkpoint)};
  return {};
}

// New SQL is how a user gets past rows that the destination will not take, so their commit is read
// again. What may have arrived of it may not come again, and so is undone unless it is final.
Result<> StateStore::withdraw_staged(OutboxState& saved, std::size_t writer) {
  WriterState& was = saved.writers[writer];
  const Share share = share_of(writer);
  if (!was.staged || TRY(outbox_.holds_an_undo(share))) return {};
  TRY(journal_.forget_untried(share, was.tried_through));
  TRY(outbox_.remove_writes(share));
  for (const auto& [stream, cursor] : *was.staged) {
    // First, so that a letter that may have arrived is not taken back if it is final.
    TRY(letters_.undo(share, stream, was.confirmed[stream].through));
    TRY(journal_.settle(share, stream, cursor.final_through));
    TRY(undo(saved, share, stream, was.confirmed[stream].through));
  }
  was = {was.confirmed};
  return {};
}

Result<> StateStore::start_over(OutboxState& saved, const Clearing& clearing) {
  TRY(letters_.clear());
  for (std::size_t writer = 0; writer < saved.writers.size(); ++writer) {
    const WriterState& was = saved.writers[writer];
    const Share share = share_of(writer);
    TRY(journal_.forget_untried(share, was.tried_through));
    // Starting over is also the way past an undo that the destination refuses.
    if (was.is_refused) TRY(outbox_.remove_through(share, kAnyRow));
    for (const auto& [stream, cursor] : was.furthest()) {
      TRY(journal_.settle(share, stream, cursor.final_through));
    }
  }
  TRY(outbox_.remove_writes(kAllRows));
  TRY(outbox_.relabel());
  TRY(journal_.forget_final_rows(clearing.starts_after));
  for (const std::string& stream : TRY(journal_.streams())) {
    const auto kept = clearing.kept_through.find(stream);
    const Position last = kept == clearing.kept_through.end() ? Position() : kept->second;
    TRY(undo(saved, kAllRows, stream, last));
    if (clearing.cursors.empty()) TRY(journal_.settle(kAllRows, stream, last));
  }
  for (const auto& [before, now] : clearing.renamed) TRY(journal_.rename_stream(before, now));
  for (const auto& [stream, cursor] : clearing.cursors) {
    TRY(journal_.settle(kAllRows, stream, cursor.final_through));
  }
  saved.definitions.clear();
  saved.writers = {{clearing.cursors}};
  return {};
}

}  // namespace penstock::sinks::outbox
