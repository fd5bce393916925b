#include "sinks/postgres/writer.h"

#include <utility>

#include <fmt/format.h>

#include "connector/dead_letters.h"
#include "sinks/postgres/letters/row_keys.h"
#include "sinks/postgres/rows/cleaning.h"
#include "sinks/postgres/rows/rejection.h"
#include "sinks/postgres/undo/image.h"

namespace penstock::sinks::pg {
namespace {

// Above the usual distance to finality of the fastest chains.
constexpr std::int64_t kStalledBlocks = 10'000;

std::string place_of(const Change& change) {
  return fmt::format("{}:{} of '{}'", change.position().unit, change.position().index,
                     change.batch->stream);
}

}  // namespace

Writer::Writer(Destination destination, std::size_t index)
    : to_(std::move(destination)),
      scope_{to_.positions.sink_id(), to_.positions.routing().writers, index},
      connection_(to_.target, to_.log, to_.table.name.quoted()),
      applier_(to_.applier(scope_)) {}

Result<> Writer::commit(const connector::Commit& given, std::stop_token stop) {
  connector::Commit commit = given;
  std::int64_t cleaned = 0;
  for (Batch& batch : commit.batches) cleaned += TRY(clean_texts(batch));
  if (commit.revision) {
    TRY(clean_texts(commit.revision->before));
    TRY(clean_texts(commit.revision->after));
  }

  TRY(pending_key_.prepare_for(commit, stop));
  // Compiling these statements would take longer than running them.
  const std::string settings = fmt::format("{}; SET LOCAL jit = off", kImageSettings);
  Attempt attempt;
  for (;;) {
    auto done =
        connection_.transaction(settings, stop, [&] { return transact(commit, attempt, stop); });
    if (done) break;
    may_have_letters_.reset();  // What went with finding that out was rolled back.
    if (attempt.careful || !is_rejection(done.error())) return done;
    TRY(pending_key_.build(stop));
    attempt = {.careful = !applier_->recover_from(done.error())};
  }
  sequence_ = attempt.progress.sequence;
  pruned_through_ = attempt.progress.floor;
  in_doubt_.reset();
  pending_key_.note_commit();

  const std::string table = to_.table.name.quoted();
  if (cleaned > 0) {
    to_.log.warn("{}: replaced NUL or invalid UTF-8 with U+FFFD in {} values ({} so far)", table,
                 cleaned, texts_cleaned_ += cleaned);
  }
  if (!attempt.rejected.empty()) {
    const auto& [change, reason, row_key] = attempt.rejected.front();
    to_.log.warn("{} rejected {} rows, which are now in {}; the first, at {}: {}", table,
                 attempt.rejected.size(), to_.dead_letters.table().quoted(), place_of(change),
                 reason.message);
  }
  if (scope_.writer == 0 && to_.table.can_undo) report_stalled_finality(attempt.progress);
  return {};
}

void Writer::report_stalled_finality(const WriterState& progress) {
  for (const auto& [stream, cursor] : progress.checkpoint) {
    const std::int64_t block = cursor.through.unit;
    const std::int64_t span = block - progress.floor.at(stream).through.unit;
    std::int64_t& reported = stall_reported_at_[stream];
    if (span <= kStalledBlocks || block - reported < kStalledBlocks) continue;
    reported = block;
    to_.log.warn(
        "the last {} blocks of source '{}' are not final, so the journal of {} keeps growing; "
        "check that the node's 'finalized' block advances, or set 'finality_depth'",
        span, stream, to_.table.name.quoted());
  }
}

Result<bool> Writer::recover(const connector::Commit& /*commit*/, std::stop_token stop) {
  const WriterState stored = TRY(connection_.transaction(
      stop, [&] { return to_.positions.lock(connection_, scope_.writer, stop); }));
  if (in_doubt_ && stored.sequence == in_doubt_->sequence &&
      stored.checkpoint == in_doubt_->checkpoint) {
    sequence_ = stored.sequence;
    in_doubt_.reset();
    return true;
  }
  if (sequence_ && stored.sequence < *sequence_) return went_back_in_time();
  if (in_doubt_ && stored.sequence > in_doubt_->sequence &&
      stored.checkpoint == in_doubt_->checkpoint) {
    return resume_because("dead letters were replayed while a commit was in doubt");
  }
  // The commit did not happen, even if the stored checkpoint is the very one that it would store.
  return false;
}

Result<> Writer::transact(const connector::Commit& commit, Attempt& attempt, std::stop_token stop) {
  WriterState& progress = attempt.progress;
  progress = TRY(to_.positions.lock(connection_, scope_.writer, stop));
  if (progress.checkpoint != commit.previous || progress.sequence < sequence_.value_or(0)) {
    return went_back_in_time();
  }
  sequence_ = progress.sequence;
  TRY(pending_key_.check_in_commit(stop));
  if (const auto& rewind = commit.rewind) {
    const Position surviving = rewind->cursor.through;
    const auto floor = progress.floor.find(rewind->stream);
    if (floor != progress.floor.end() && surviving < floor->second.through)
      return to_.positions.fork_is_too_deep(*rewind, floor->second.through);
    TRY(to_.take_back(connection_, scope_, rewind->stream, surviving, stop));
  }

  for (const auto& [stream, cursor] : commit.checkpoint) {
    raise_floor(progress.floor, stream, cursor.final_through);
  }
  // The keys differ only while writers are brought level, before they are routed by a new one.
  if (!to_.table.can_undo || to_.routing_key() != to_.positions.routing().key) {
    for (const Batch& batch : commit.batches) {
      raise_floor(progress.floor, batch.stream, batch.positions.back());
    }
  }
  // An aggregate also takes its lock here.
  if (to_.aggregate || commit.rewind || commit.revision || progress.floor != pruned_through_)
    TRY(applier_->prune(connection_, progress.floor, stop));

  if (!may_have_letters_) {
    const bool has_any = TRY(to_.dead_letters.has_any(connection_, scope_, stop));
    if (has_any) TRY(RowKeys(to_, scope_).forget_others(connection_, stop));
    may_have_letters_ = has_any;
  }

  std::vector<Change> changes = changes_of(commit.batches);
  attempt.revision = commit.revision;
  if (attempt.revision) changes.append_range(TRY(revise(*attempt.revision, attempt, stop)));
  if (attempt.careful && !changes.empty()) {
    // A row must not be rejected for a column that has since been widened.
    TRY(applier_->check_table(connection_, stop));
    // A deferred constraint would otherwise fail at COMMIT, too late to tell for which row.
    TRY(connection_.execute("SET CONSTRAINTS ALL IMMEDIATE", {}, stop));
    TRY(write_by_halves(changes, attempt, stop));
  } else if (!changes.empty()) {
    TRY(during(applier_->apply(connection_, changes, progress, /*careful=*/false, stop), [&] {
      return fmt::format("writing the rows from {} to {} into {}", place_of(changes.front()),
                         place_of(changes.back()), to_.table.name.quoted());
    }));
  }
  TRY(keep_letters(changes, attempt, stop));
  // Only now does this transaction's lock on the table keep an ALTER TABLE out.
  if (!changes.empty()) TRY(applier_->check_table(connection_, stop));

  progress.checkpoint = commit.checkpoint;
  progress.sequence += std::ssize(attempt.rejected) + 1;
  progress.wrote_rows |= changes.size() > attempt.rejected.size();
  TRY(to_.positions.update(connection_, scope_.writer, progress, stop));
  in_doubt_ = progress;
  return {};
}

Result<std::vector<Change>> Writer::revise(connector::Revision& revision, Attempt& attempt,
                                           std::stop_token stop) {
  // Without a key, nothing would overtake the letter of a row that is revised.
  if (*may_have_letters_ && RowKeys(to_, scope_).columns().empty() && revision.before.size() > 0) {
    revision.before = TRY(to_.dead_letters.withdraw(connection_, scope_, revision.before, stop));
  }
  auto rest = during(applier_->revise(connection_, revision, attempt.progress, stop),
                     [&] { return "correcting rows of " + to_.table.name.quoted(); });
  if (!rest && is_rejection(rest.error()) && attempt.careful)
    rest.error().kind = Error::Kind::kRowRejected;
  return rest;
}

Result<> Writer::keep_letters(Changes changes, Attempt& attempt, std::stop_token stop) {
  if (!attempt.rejected.empty()) may_have_letters_ = true;
  if (!*may_have_letters_) return {};
  const RowKeys keys(to_, scope_);
  for (Rejected& each : attempt.rejected) {
    each.row_key = TRY(keys.of_rejected(connection_, each.change, stop));
  }
  const std::int64_t step = attempt.progress.sequence;
  TRY(to_.dead_letters.add(connection_, attempt.rejected, scope_.sink_id, step,
                           to_.positions.routing().key, stop));
  return keys.overtake(connection_, changes, attempt.rejected, step, stop);
}

Result<> Writer::write_by_halves(Changes changes, Attempt& attempt, std::stop_token stop) {
  TRY(connection_.execute("SAVEPOINT piece", {}, stop));
  auto written = applier_->apply(connection_, changes, attempt.progress, /*careful=*/true, stop);
  if (!written && !is_rejection(written.error())) return written;
  TRY(connection_.execute(written ? "RELEASE piece" : "ROLLBACK TO piece; RELEASE piece", {},
                          stop));
  if (written) return {};

  if (changes.size() > 1) {
    TRY(write_by_halves(changes.first(changes.size() / 2), attempt, stop));
    return write_by_halves(changes.subspan(changes.size() / 2), attempt, stop);
  }
  Error reason = std::move(written).error();
  if (to_.keeps_dead_letters) {
    attempt.rejected.push_back({changes.front(), std::move(reason)});
    return {};
  }
  reason.kind = Error::Kind::kRowRejected;
  reason.hint += reason.hint.empty() ? "" : "; or ";
  reason.hint += connector::kDeadLetterHint;
  return std::unexpected(std::move(reason).during(fmt::format(
      "{} rejected the row at {}", to_.table.name.quoted(), place_of(changes.front()))));
}

}  // namespace penstock::sinks::pg
