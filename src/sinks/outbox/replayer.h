#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>

#include "connector/dead_letters.h"
#include "sinks/outbox/letters.h"
#include "sinks/outbox/state.h"

namespace penstock::sinks::outbox {

// Sends a state store's dead letters, beside whichever copy of the pipeline has that store.
//
// A letter is put on offer, sent, and then settled. While it is on offer, the pipeline sends no row
// of its key and no undo of its block. If its sender dies, whoever meets the offer next sends the
// very same chunk again, as a restart does with the outbox.
class Replayer final : public DeadLetterStore {
 public:
  Replayer(std::unique_ptr<Database> database, std::shared_ptr<Receiver> receiver);

  Result<std::int64_t> count(std::stop_token stop) override;
  Result<Page> read(const std::optional<DeadLetter>& after, std::stop_token stop) override;
  Result<ReplayOutcome> replay(const DeadLetter& letter, const RowParser& parse,
                               std::stop_token stop) override;
  Result<> discard(const DeadLetter& letter, std::stop_token stop) override;

  // For the pipeline, whose receiver is prepared: returns once the letter is not on offer.
  Result<> finish_offer(std::int64_t number, std::stop_token stop);

 private:
  // What one look at a letter has led to. With neither, it has to be looked at again.
  struct Turn {
    std::optional<ReplayOutcome> outcome;
    std::optional<Letters::Letter> to_send;
    Chunk chunk;
    bool is_behind_outbox = false;
  };

  Result<> prepare(std::stop_token stop);
  Result<ReplayOutcome> carry_out(std::int64_t number, bool begins_offer, std::stop_token stop);
  Result<Turn> take_turn(std::int64_t number, bool begins_offer);
  Result<std::optional<Turn>> obstacle_to(const Letters::Letter& letter, const OutboxState& saved);
  Result<> send_holding(const Letters::Letter& letter, const Chunk& chunk, std::stop_token stop);
  Result<ReplayOutcome> settle(const Letters::Letter& letter, const Chunk& chunk,
                               const Result<>& sent);

  std::unique_ptr<Database> database_;
  std::shared_ptr<Receiver> receiver_;
  std::unique_ptr<Sender> sender_;  // Made for the first letter that is sent.
  Outbox outbox_{*database_};
  Letters letters_{*database_};
  bool is_prepared_ = false;
  bool outbox_is_stuck_ = false;
  std::optional<std::chrono::sys_seconds> own_clock_;  // As this last left it.
};

}  // namespace penstock::sinks::outbox
