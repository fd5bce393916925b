#include "engine/relay/writer.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include <absl/container/flat_hash_set.h>
#include <arrow/table.h>

namespace penstock::engine::relay {
namespace {

using Clock = std::chrono::steady_clock;

// After a crash, the parcels of at most this long are sent again.
constexpr std::chrono::milliseconds kNoteInterval{200};

bool is_all_final(const Commit& commit) {
  return std::ranges::all_of(commit.batches, [&](const Batch& batch) {
    return batch.positions.back() <= commit.checkpoint.at(batch.stream).final_through;
  });
}

Result<std::deque<Parcel>> parcels_of(const Commit& commit, const Stamp& stamp,
                                      const Options& options) {
  arrow::RecordBatchVector parts;
  std::size_t bytes = 1;
  for (const Batch& batch : commit.batches) {
    parts.push_back(batch.rows);
    bytes += batch.bytes();
  }
  const auto rows = parts.size() == 1 ? parts.front() : TRY(arrow::ConcatenateRecordBatches(parts));
  const auto fitting = static_cast<std::int64_t>(rows->num_rows() * options.parcel_bytes / bytes);
  const std::int64_t most = std::clamp<std::int64_t>(fitting, 1, options.parcel_rows);
  std::deque<Parcel> parcels;
  for (std::int64_t first = 0; first < rows->num_rows(); first += most) {
    auto slice = rows->Slice(first, most);
    std::string id = stamp.parcel_id(first, slice->num_rows());
    parcels.push_back({std::move(slice), std::move(id), stamp.time});
  }
  return parcels;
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

}  // namespace

Writer::Writer(Logbook& logbook, std::size_t index, Options options, std::vector<std::string> key,
               std::unique_ptr<Courier> courier, std::function<Result<>(std::stop_token)> prepare)
    : logbook_(logbook),
      index_(index),
      options_(std::move(options)),
      key_(std::move(key)),
      courier_(std::move(courier)),
      prepare_(std::move(prepare)) {}

Result<> Writer::begin(std::stop_token stop) {
  TRY(prepare_(stop));
  tried_through_ = logbook_.standing_of(index_).tried_through;
  return send_outbox(stop);
}

Result<> Writer::commit(const Commit& commit, std::stop_token stop) {
  if (commit.rewind) {
    TRY(logbook_.stage_undo(index_, *commit.rewind));
    tried_through_ = 0;
    TRY(send_outbox(stop));
  }
  if (commit.batches.empty()) return logbook_.record_sent(index_, commit);
  if (!options_.keeps_every_parcel && is_all_final(commit)) return send_final_rows(commit, stop);
  TRY(logbook_.stage(index_, commit));
  tried_through_ = 0;
  return send_outbox(stop);
}

Result<bool> Writer::recover(const Commit& commit, std::stop_token stop) {
  TRY(send_outbox(stop));
  return logbook_.standing_of(index_).furthest() == commit.checkpoint;
}

Result<> Writer::send_outbox(std::stop_token stop) {
  if (!tried_through_) return {};
  std::int64_t arrived = 0;
  // A record of what has not been tried must go before anything more is.
  const bool has_failed = logbook_.standing_of(index_).tried_through != kAnyRow;
  auto next_note = has_failed ? Clock::now() : Clock::now() + kNoteInterval;
  while (auto waiting = TRY(logbook_.next_parcel(index_, arrived))) {
    if (Clock::now() >= next_note) {
      TRY(logbook_.note_progress(index_, {arrived}));
      next_note = Clock::now() + kNoteInterval;
    }
    waiting->parcel.is_repeat = waiting->last_number <= *tried_through_;
    auto sent = send(waiting->parcel, stop);
    const bool is_refused = !sent && sent.error().retry == Retry::kNever;
    if (!is_refused || sent.error().code == kTakenInPart) {
      tried_through_ = std::max(*tried_through_, waiting->last_number);
    }
    if (!sent) {
      TRY(logbook_.note_progress(index_, {arrived, *tried_through_, is_refused}));
      return waiting->parcel.undoes ? during(std::move(sent), [] { return "taking rows back"; })
                                    : sent;
    }
    arrived = waiting->last_number;
  }
  TRY(logbook_.confirm(index_, arrived));
  tried_through_.reset();
  return {};
}

Result<> Writer::send_final_rows(const Commit& commit, std::stop_token stop) {
  if (!unsent_) unsent_ = TRY(parcels_of(commit, logbook_.new_stamp(), options_));
  for (auto& parcels = *unsent_; !parcels.empty(); parcels.pop_front()) {
    TRY(send(parcels.front(), stop));
  }
  TRY(logbook_.record_sent(index_, commit));
  unsent_.reset();
  return {};
}

Result<> Writer::send(Parcel parcel, std::stop_token stop) {
  if (stop.stop_requested()) return stopped();
  if (options_.deduplicates) parcel.rows = TRY(last_of_each_key(parcel.rows, key_));
  if (options_.check_is_held) TRY(options_.check_is_held());
  auto sent = courier_->send(parcel, stop);
  if (!sent) logbook_.note_failure();
  return sent;
}

}  // namespace penstock::engine::relay
