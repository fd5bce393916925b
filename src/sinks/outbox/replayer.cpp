#include "sinks/outbox/replayer.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "base/duration.h"
#include "base/text/json.h"
#include "connector/streams.h"
#include "sinks/outbox/journal.h"

namespace penstock::sinks::outbox {
namespace {

using Outcome = ReplayOutcome::Kind;

constexpr std::chrono::seconds kOfferHeldFor{5};
constexpr std::chrono::seconds kOfferRenewedAfter{1};
constexpr std::chrono::milliseconds kLookAgainAfter{50};
constexpr std::chrono::seconds kOutboxPatience{3};

Letters::Time wall_clock() {
  return std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
}

// Of the writer that has the letter, since another may stand elsewhere.
const Checkpoint& checkpoint_for(const DeadLetter& letter, const OutboxState& saved) {
  return saved.writers[letter.route % std::ssize(saved.writers)].furthest();
}

}  // namespace

Replayer::Replayer(std::unique_ptr<Database> database, std::shared_ptr<Receiver> receiver)
    : database_(std::move(database)), receiver_(std::move(receiver)) {}

Result<std::int64_t> Replayer::count(std::stop_token stop) {
  database_->heed(std::move(stop));
  return database_->snapshot([&]() -> Result<std::int64_t> {
    return TRY(database_->has_table("letters")) ? letters_.count() : 0;
  });
}

Result<DeadLetterStore::Page> Replayer::read(const std::optional<DeadLetter>& after,
                                             std::stop_token stop) {
  database_->heed(std::move(stop));
  return database_->snapshot([&]() -> Result<Page> {
    Page page;
    const auto saved = TRY(read_state(*database_));
    if (!saved || !TRY(database_->has_table("letters"))) return page;
    keep_furthest(page.furthest, saved->as_state());
    for (Letters::Letter& letter : TRY(letters_.read(after ? after->number + 1 : 0, kPageSize))) {
      append_json_row(letter.listed.row, *TRY(outbox_.decode(letter.row)), 0);
      page.letters.push_back(std::move(letter.listed));
    }
    return page;
  });
}

Result<ReplayOutcome> Replayer::replay(const DeadLetter& letter, const RowParser& /*parse*/,
                                       std::stop_token stop) {
  if (!is_prepared_) TRY(prepare(stop));
  auto outcome = carry_out(letter.number, /*begins_offer=*/true, stop);
  if (!outcome && outcome.error().retry == Retry::kResume) {
    is_prepared_ = false;
    outcome.error().retry = Retry::kBackoff;
  }
  return outcome;
}

// One that may have arrived has to be known to the journal, or a reorg would leave it there.
Result<> Replayer::discard(const DeadLetter& letter, std::stop_token stop) {
  database_->heed(std::move(stop));
  return database_->transaction([&]() -> Result<> {
    const auto found = TRY(letters_.find(letter.number));
    if (!found || !found->offer) return letters_.remove(letter.number);
    return fail("a replay has sent this letter, and it may have arrived",
                "run `penstock replay` to settle that");
  });
}

Result<> Replayer::finish_offer(std::int64_t number, std::stop_token stop) {
  TRY(carry_out(number, /*begins_offer=*/false, std::move(stop)));
  return {};
}

Result<> Replayer::prepare(std::stop_token stop) {
  const Incarnation incarnation = TRY(receiver_->prepare(stop));
  database_->heed(stop);
  const auto saved = TRY(database_->snapshot([&] { return read_state(*database_); }));
  if (saved && saved->incarnation != incarnation) {
    return fail("the destination was replaced since the sink last ran",
                "run the pipeline, which fills it again");
  }
  is_prepared_ = true;
  return {};
}

Result<ReplayOutcome> Replayer::carry_out(std::int64_t number, bool begins_offer,
                                          std::stop_token stop) {
  database_->heed(stop);
  const auto deadline = std::chrono::steady_clock::now() + kOutboxPatience;
  for (;;) {
    const Turn turn = TRY(database_->transaction([&] { return take_turn(number, begins_offer); }));
    if (turn.outcome) return *turn.outcome;
    if (turn.to_send) {
      const Result<> sent = send_holding(*turn.to_send, turn.chunk, stop);
      auto settled =
          TRY(database_->transaction([&] { return settle(*turn.to_send, turn.chunk, sent); }));
      if (!sent && !is_bad_row(sent.error())) return std::unexpected(sent.error());
      return settled;
    }
    if (turn.is_behind_outbox &&
        (outbox_is_stuck_ || std::chrono::steady_clock::now() > deadline)) {
      outbox_is_stuck_ = true;
      return ReplayOutcome{Outcome::kWaiting,
                           "the pipeline has yet to send another row of its key"};
    }
    if (!sleep_for(kLookAgainAfter, stop)) return stopped();
  }
}

Result<Replayer::Turn> Replayer::take_turn(std::int64_t number, bool begins_offer) {
  auto letter = TRY(letters_.find(number));
  if (!letter || (!letter->offer && !begins_offer)) return Turn{ReplayOutcome{Outcome::kGone}};
  const bool is_repeat = letter->offer.has_value();
  if (is_repeat && letter->offer->held_until > wall_clock()) return Turn();
  if (!is_repeat) {
    const OutboxState saved = TRY(read_state(*database_)).value_or(OutboxState());
    if (auto obstacle = TRY(obstacle_to(*letter, saved))) return *std::move(obstacle);
    // Later than whatever the pipeline has sent, which in turn goes on from this clock.
    const auto time =
        std::max(std::chrono::floor<std::chrono::seconds>(wall_clock()),
                 saved.clock + std::chrono::seconds(saved.clock == own_clock_ ? 0 : 1));
    TRY(database_->write("UPDATE @sink SET clock = ?", {time.time_since_epoch().count()}));
    own_clock_ = time;
    letter->offer = {Stamp::at(time)};
  }
  letter->offer->held_until = wall_clock() + kOfferHeldFor;
  TRY(letters_.set_offer(number, letter->offer));
  const Stamp& stamp = letter->offer->stamp;
  Chunk chunk{.rows = TRY(outbox_.decode(letter->row)),
              .id = stamp.chunk_id(number, 1),
              .time = stamp.time,
              .is_repeat = is_repeat,
              .is_dead_letter = true};
  return Turn{.to_send = std::move(letter), .chunk = std::move(chunk)};
}

Result<std::optional<Replayer::Turn>> Replayer::obstacle_to(const Letters::Letter& letter,
                                                            const OutboxState& saved) {
  const DeadLetter& listed = letter.listed;
  if (auto outcome = judge_overtaken(listed, checkpoint_for(listed, saved))) {
    if (outcome->kind == Outcome::kSuperseded) TRY(letters_.remove(listed.number));
    return Turn{std::move(outcome)};
  }
  if (saved.routing_key.empty()) return std::nullopt;
  if (!letter.key.starts_with(Journal::key_prefix(saved.routing_key))) {
    return Turn{ReplayOutcome{Outcome::kUndecided,
                              "the sink has another key now, by which nothing has recorded whether "
                              "a newer row came; send the row yourself if it is still right, and "
                              "discard the letter"}};
  }
  if (TRY(outbox_.has_route(listed.route))) return Turn{.is_behind_outbox = true};
  // Another letter of its key may be on its way, or have been left so.
  for (const auto& [other, route] : TRY(letters_.offered({}))) {
    if (route != listed.route) continue;
    return Turn{ReplayOutcome{Outcome::kWaiting, "another replay is sending a row of its key"}};
  }
  return std::nullopt;
}

// The database is free meanwhile, for the thread that renews the offer.
Result<> Replayer::send_holding(const Letters::Letter& letter, const Chunk& chunk,
                                std::stop_token stop) {
  std::stop_source give_up;
  const std::stop_callback follow(stop, [&] { give_up.request_stop(); });
  const std::jthread renewer([&](std::stop_token is_sent) {
    Letters::Offer offer = *letter.offer;
    while (sleep_for(kOfferRenewedAfter, is_sent)) {
      const auto renewed = database_->transaction([&]() -> Result<> {
        const auto now = TRY(letters_.find(letter.listed.number));
        if (!now || !now->offer || now->offer->held_until != offer.held_until) return stopped();
        offer.held_until = wall_clock() + kOfferHeldFor;
        return letters_.set_offer(letter.listed.number, offer);
      });
      if (!renewed) return (void)give_up.request_stop();
    }
  });
  if (!sender_) sender_ = receiver_->sender();
  auto sent = sender_->send(chunk, give_up.get_token());
  if (!sent && sent.error().retry == Retry::kStopped && !stop.stop_requested()) {
    return fail_for_now("the letter could not be kept on offer while it was sent");
  }
  return sent;
}

Result<ReplayOutcome> Replayer::settle(const Letters::Letter& letter, const Chunk& chunk,
                                       const Result<>& sent) {
  const std::int64_t number = letter.listed.number;
  const auto now = TRY(letters_.find(number));
  if (!now || !now->offer || now->offer->stamp.token != letter.offer->stamp.token)
    return ReplayOutcome{Outcome::kGone};
  if (sent) {
    TRY(letters_.deliver(number));
    return ReplayOutcome();
  }
  const Error& error = sent.error();
  const bool is_refused = is_bad_row(error) || (error.retry == Retry::kNever && !chunk.is_repeat &&
                                                error.kind != Error::Kind::kTakenInPart);
  // Otherwise it stays on offer, for anybody to send again at once.
  std::optional<Letters::Offer> offer;
  if (!is_refused) offer = {now->offer->stamp, wall_clock()};
  TRY(letters_.set_offer(number, offer));
  const std::string reason = reason_of(error);
  if (is_bad_row(error)) TRY(letters_.set_reason(number, reason));
  return ReplayOutcome{Outcome::kRejected, reason};
}

}  // namespace penstock::sinks::outbox
