#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include <absl/container/flat_hash_set.h>

#include "connector/sink.h"
#include "sinks/outbox/journal.h"
#include "sinks/outbox/letters.h"
#include "sinks/outbox/outbox.h"
#include "sinks/outbox/state.h"

namespace penstock::sinks::outbox {

// The state of one sink: where its writers stand, their outbox and their journal. Each call
// takes effect wholly or not at all, and fails once another copy has opened it. Safe to call
// from several threads.
class StateStore {
 public:
  struct Owner {
    std::string sink;
    std::string target;
    std::vector<std::string> key;
    bool keys_recur = false;  // A later block may write the key of an earlier one.
    Definitions definitions;
    ChunkLimits limits;
    bool undoes_deletes = false;
    std::string destination;
    bool orders_by_position = false;  // See Journal.
    bool keeps_only_letters = false;  // From one run to the next. The engine gives the position.
    bool only_appends = false;        // See Options.
  };

  // By the numbers of the outbox's rows.
  struct SendProgress {
    std::int64_t arrived_through = 0;
    std::int64_t tried_through = kAnyRow;
    bool is_refused = false;
  };

  StateStore(std::shared_ptr<Database> database, Owner owner);

  // Takes over from any other copy.
  Result<SinkState> open(const std::optional<Clearing>& clearing, std::stop_token stop);
  Result<> store(const SinkState& state, std::stop_token stop);
  // After `open`: renames the streams and adds the notes.
  Result<> adopt(const Adoption& adoption, std::stop_token stop);
  Result<> check_is_not_taken_over(std::stop_token stop);
  // True if the rows went to an earlier incarnation, and have been forgotten.
  Result<bool> meet(const Incarnation& incarnation, std::stop_token stop);

  WriterState state_of(std::size_t writer);
  // These put rows into the outbox and the journal. The position follows with `confirm`. If the
  // offer of a dead letter has to be finished first, they do nothing but give its number.
  using InTheWay = std::optional<std::int64_t>;
  Result<InTheWay> stage_undo(std::size_t writer, const Rewind& rewind, std::stop_token stop);
  Result<InTheWay> stage(std::size_t writer, const Commit& commit, std::stop_token stop);

  Result<std::optional<Outbox::Waiting>> next_chunk(std::size_t writer, std::int64_t after,
                                                    std::stop_token stop);
  Result<> note_progress(std::size_t writer, const SendProgress& progress, std::stop_token stop);
  // The outbox's rows, of which the last has this number, have all arrived.
  Result<> confirm(std::size_t writer, std::int64_t last_number, std::stop_token stop);

  // The outbox's first chunk has a bad row. It is halved or, if that is all it has, made a letter.
  Result<> isolate(std::size_t writer, const Outbox::Waiting& rejected, const Error& reason,
                   std::stop_token stop);
  // Replaces its letters with those of these stores.
  Result<> inherit_letters(const std::vector<std::unique_ptr<Database>>& shards,
                           std::stop_token stop);

  // Final rows may bypass the outbox, unless a letter has their key: they are sent under this
  // stamp, and then recorded.
  bool may_overtake_a_letter(const Commit& commit);
  Stamp new_stamp();
  Result<> record_sent(std::size_t writer, const Commit& commit, std::stop_token stop);

  // A chunk that failed may yet arrive, so what follows it needs a later time.
  void note_failure();

 private:
  // `change` edits a copy of the state, which is kept if the transaction commits.
  Result<> update(std::stop_token stop, const std::function<Result<>(OutboxState&)>& change);
  Result<> check_epoch();
  Share share_of(std::size_t writer) const;
  Stamp stamp(OutboxState& saved, bool undoes);

  Result<> stage_rows(OutboxState& saved, const Batch& batch, const Cursor& through,
                      const Stamp& stamp);
  Result<> remove_arrived(std::size_t writer, std::int64_t last_number);
  Result<> remember_final_rows(OutboxState& saved, const Batch& batch);
  Result<> undo(OutboxState& saved, Share share, const std::string& stream, Position after);
  Result<> advance(OutboxState& saved, std::size_t writer, Checkpoint checkpoint);
  Result<> withdraw_staged(OutboxState& saved, std::size_t writer);
  Result<> start_over(OutboxState& saved, const Clearing& clearing);

  std::mutex mutex_;
  std::shared_ptr<Database> database_;
  Owner owner_;
  Outbox outbox_;
  Journal journal_;
  Letters letters_{*database_};
  // Neither forgets what a replay has removed meanwhile, and only this copy adds letters.
  std::int64_t letter_count_ = 0;
  absl::flat_hash_set<std::int64_t> letter_routes_;
  OutboxState saved_;
  bool needs_later_time_ = false;
};

}  // namespace penstock::sinks::outbox
