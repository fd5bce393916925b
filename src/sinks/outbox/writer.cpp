#include "sinks/outbox/writer.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include <absl/container/flat_hash_set.h>
#include <arrow/table.h>

#include "connector/dead_letters.h"
#include "connector/operation.h"

namespace penstock::sinks::outbox {
namespace {

using Clock = std::chrono::steady_clock;

// After a crash, the chunks of at most this long are sent again.
constexpr std::chrono::milliseconds kNoteInterval{200};

bool is_all_final(const Commit& commit) {
  return std::ranges::all_of(commit.batches, [&](const Batch& batch) {
    return batch.positions.back() <= commit.checkpoint.at(batch.stream).final_through;
  });
}

Result<std::deque<Chunk>> chunks_of(const Commit& commit, const Stamp& stamp,
                                    const Options& options) {
  arrow::RecordBatchVector parts;
  std::size_t bytes = 1;
  for (const Batch& batch : commit.batches) {
    parts.push_back(batch.rows);
    bytes += batch.bytes();
  }
  const auto rows = parts.size() == 1 ? parts.front() : TRY(arrow::ConcatenateRecordBatches(parts));
  const auto fitting = static_cast<std::int64_t>(rows->num_rows() * options.chunk_bytes / bytes);
  const std::int64_t most = std::clamp<std::int64_t>(fitting, 1, options.chunk_rows);
  std::deque<Chunk> chunks;
  for (std::int64_t first = 0; first < rows->num_rows(); first += most) {
    auto slice = rows->Slice(first, most);
    std::string id = stamp.chunk_id(first, slice->num_rows());
    chunks.push_back({std::move(slice), std::move(id), stamp.time});
  }
  return chunks;
}

Result<std::shared_ptr<arrow::RecordBatch>> last_of_each_key(
    const std::shared_ptr<arrow::RecordBatch>& rows, const std::vector<std::string>& key) {
  const auto is_column = [&](const std::string& name) {
    return rows->GetColumnByName(name) != nullptr;
  };
  if (key.empty() || !std::ranges::all_of(key, is_column)) return rows;
  KeyReader keys(*rows, key);
  absl::flat_hash_set<std::string> seen;
  std::vector<std::int32_t> chosen;
  for (auto row = static_cast<std::int32_t>(rows->num_rows()) - 1; row >= 0; --row) {
    if (seen.emplace(keys.key(row)).second) chosen.push_back(row);
  }
  if (std::ssize(chosen) == rows->num_rows()) return rows;
  std::ranges::reverse(chosen);
  return TRY(Batch{{}, rows, std::vector<Position>(rows->num_rows())}.take(chosen)).rows;
}

std::unexpected<Error> with_way_past(Error bad_row) {
  (bad_row.hint += bad_row.hint.empty() ? "" : "; or ") += kDeadLetterHint;
  return std::unexpected(std::move(bad_row));
}

// A revision travels as deletes, and then updates.
Result<Commit> as_plain_rows(Commit commit, bool has_key) {
  auto [before, after, columns, unsure_through] = *std::exchange(commit.revision, std::nullopt);
  before.rows = TRY(with_operations(*before.rows, std::vector<std::string>(before.size(), "d")));
  const OperationReader operations(*after.rows);
  std::vector<std::string> updates(after.size(), has_key ? "u" : "i");
  for (std::int64_t row = 0; row < after.size(); ++row) {
    if (operations.deletes(row)) updates[row] = "d";
  }
  after.rows = TRY(with_operations(*after.rows, updates));
  for (Batch* batch : {&before, &after}) {
    if (batch->size() > 0) commit.batches.push_back(std::move(*batch));
  }
  return commit;
}

}  // namespace

Writer::Writer(StateStore& state_store, std::size_t index, Options options,
               std::vector<std::string> key, std::unique_ptr<Sender> sender, Services services)
    : state_store_(state_store),
      index_(index),
      options_(std::move(options)),
      key_(std::move(key)),
      sender_(std::move(sender)),
      services_(std::move(services)) {}

Checkpoint Writer::arrived() {
  if (!options_.keeps_position) return {};
  WriterState state = state_store_.state_of(index_);
  return state.staged ? std::move(state.confirmed) : Checkpoint();
}

Result<> Writer::begin(std::stop_token stop) {
  TRY(services_.prepare(stop));
  tried_through_ = state_store_.state_of(index_).tried_through;
  return send_outbox(stop);
}

Result<> Writer::commit(const Commit& commit, std::stop_token stop) {
  if (commit.revision) return this->commit(TRY(as_plain_rows(commit, !key_.empty())), stop);
  if (commit.rewind) {
    TRY(stage_and_send([&] { return state_store_.stage_undo(index_, *commit.rewind, stop); },
                       stop));
  }
  if (commit.batches.empty()) return state_store_.record_sent(index_, commit, stop);
  if (!options_.keeps_every_chunk && is_all_final(commit) &&
      !state_store_.may_overtake_a_letter(commit)) {
    auto sent = send_final_rows(commit, stop);
    if (sent || !is_bad_row(sent.error())) return sent;
    // Only rows of the outbox can be put aside.
    if (!options_.keeps_dead_letters) return with_way_past(std::move(sent).error());
    unsent_.reset();
  }
  return stage_and_send([&] { return state_store_.stage(index_, commit, stop); }, stop);
}

Result<> Writer::stage_and_send(const std::function<Result<StateStore::InTheWay>()>& stage,
                                std::stop_token stop) {
  while (const auto letter = TRY(stage())) TRY(services_.finish_offer(*letter, stop));
  tried_through_ = 0;
  return send_outbox(stop);
}

Result<bool> Writer::recover(const Commit& commit, std::stop_token stop) {
  TRY(send_outbox(stop));
  return state_store_.state_of(index_).furthest() == commit.checkpoint;
}

Result<> Writer::send_outbox(std::stop_token stop) {
  if (!tried_through_) return {};
  // A record of what has not been tried must go before anything more is.
  const bool has_failed = state_store_.state_of(index_).tried_through != kAnyRow;
  auto next_note = has_failed ? Clock::now() : Clock::now() + kNoteInterval;
  std::int64_t put_aside = 0;
  while (auto waiting = TRY(state_store_.next_chunk(index_, arrived_through_, stop))) {
    if (Clock::now() >= next_note) {
      TRY(state_store_.note_progress(index_, {arrived_through_}, stop));
      next_note = Clock::now() + kNoteInterval;
    }
    waiting->chunk.is_repeat = waiting->last_number <= *tried_through_;
    auto sent = send(waiting->chunk, stop);
    const bool is_refused = !sent && sent.error().retry == Retry::kNever;
    if (!is_refused || sent.error().kind == Error::Kind::kTakenInPart) {
      tried_through_ = std::max(*tried_through_, waiting->last_number);
    }
    if (!sent) {
      TRY(state_store_.note_progress(index_, {arrived_through_, *tried_through_, is_refused},
                                     stop));
      if (waiting->chunk.undoes) return during(std::move(sent), [] { return "taking rows back"; });
      if (!is_bad_row(sent.error())) return sent;
      if (!options_.keeps_dead_letters) return with_way_past(std::move(sent).error());
      TRY(state_store_.isolate(index_, *waiting, sent.error(), stop));
      if (waiting->chunk.rows->num_rows() == 1 && put_aside++ == 0) {
        options_.log.warn(
            "sink '{}' puts rows aside, which `penstock dead-letters` lists; the first: {}",
            services_.sink, reason_of(sent.error()));
      }
      next_note = Clock::now();
      continue;
    }
    arrived_through_ = waiting->last_number;
  }
  TRY(state_store_.confirm(index_, arrived_through_, stop));
  tried_through_.reset();
  return {};
}

Result<> Writer::send_final_rows(const Commit& commit, std::stop_token stop) {
  if (!unsent_) unsent_ = TRY(chunks_of(commit, state_store_.new_stamp(), options_));
  for (auto& chunks = *unsent_; !chunks.empty(); chunks.pop_front()) {
    TRY(state_store_.check_is_not_taken_over(stop));
    TRY(send(chunks.front(), stop));
  }
  TRY(state_store_.record_sent(index_, commit, stop));
  unsent_.reset();
  return {};
}

Result<> Writer::send(Chunk chunk, std::stop_token stop) {
  if (stop.stop_requested()) return stopped();
  if (options_.deduplicates) chunk.rows = TRY(last_of_each_key(chunk.rows, key_));
  if (options_.check_is_held) TRY(options_.check_is_held());
  chunk.shard = options_.shard;
  auto sent = sender_->send(chunk, stop);
  // Nothing more can come of a chunk that was rejected.
  if (!sent && !is_bad_row(sent.error())) state_store_.note_failure();
  return sent;
}

}  // namespace penstock::sinks::outbox
