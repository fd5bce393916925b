#include "evm/chain/chain.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "base/active_errors.h"
#include "base/duration.h"
#include "evm/chain/networks.h"

namespace penstock::evm {

struct SentPoll {
  HeadPoll::Clock::time_point asked_at;
  bool has_finality = false;
  Exchange exchange;
};

namespace {

// A head that stands for this many health check intervals is reported.
constexpr int kIntervalsToStall = 4;
constexpr std::int64_t kUnremarkableLag = 3;
constexpr std::chrono::seconds kHeadOverdueAfter{5};
// A node that has never named a final block is asked this often, and then only by new readers.
constexpr int kFinalityAttempts = 8;
// Depth stands in for finality only after this many refusals, as a final block is never undone.
constexpr int kRefusalsBeforeDepth = 4;
constexpr std::chrono::milliseconds kFirstFinalityPause{100};
constexpr std::int64_t kInvalidParameters = -32602;
// A node that has served stops the pipeline with this many refusals, each soon after the last.
constexpr int kRefusalsToStop = 6;
constexpr std::chrono::seconds kRefusalsForgottenAfter{20};
constexpr std::chrono::milliseconds kPollAheadLasts{1000};
// Behind a balancer, the node that announces a block may be ahead of the one that is asked.
constexpr std::chrono::milliseconds kPauseForAnnounced{50};
constexpr std::chrono::milliseconds kPatienceForAnnounced{500};

ActiveError head_overdue_at(const RpcClient& node) {
  return {std::chrono::system_clock::now() + kHeadOverdueAfter,
          node.endpoint().url().origin() + " does not answer when asked for its head"};
}

Result<std::shared_ptr<SentPoll>> send_poll(RpcClient& node, const HeadPoll& last, bool is_first) {
  const auto now = HeadPoll::Clock::now();
  auto ahead = node.endpoint().upstream().heads.take_ahead();
  if (ahead && !is_first && now - ahead->asked_at < kPollAheadLasts) return ahead;
  ahead.reset();
  // Finality moves only with the head. Asking in the next poll costs new rows no time.
  const bool with_finality =
      is_first || (last.finality_head != last.head.hash &&
                   (last.finalized || last.finality_refusals < kFinalityAttempts));
  // Finality comes first, so that the head descends from it.
  std::vector<Call> calls;
  if (with_finality) calls.push_back(as_witness(header_by_tag("finalized")));
  calls.push_back(header_by_tag("latest"));
  auto exchange = TRY(node.start(std::move(calls)));
  return std::make_shared<SentPoll>(now, with_finality, std::move(exchange));
}

}  // namespace

EndpointPool& Chain::pool() {
  std::call_once(has_pool_, [&] {
    pool_ = pool_source_();
    for (std::size_t i = 0; i < pool_->size(); ++i) {
      endpoints_.emplace_back(pool_->upstream(i), options_.load);
    }
    for (const Priority priority : {Priority::kLive, Priority::kBackground})
      refusals_[priority].rests.resize(pool_->size());
  });
  return *pool_;
}

bool Chain::has_endpoint(const http::Url& url) {
  return std::ranges::any_of(pool().options().endpoints, [&](const auto& endpoint) {
    return endpoint.url.with_secrets() == url.with_secrets();
  });
}

std::optional<ActiveError> Chain::trouble() const {
  const std::vector<ActiveError> all = troubles_.current();
  return all.empty() ? std::nullopt : std::optional(all.front());
}

std::optional<std::chrono::milliseconds> Chain::head_age() const {
  using std::chrono::milliseconds;
  const Endpoint* endpoint = last_polled_;
  const auto poll = endpoint != nullptr ? endpoint->upstream().heads.newest() : std::nullopt;
  if (!poll) return std::nullopt;
  const auto still = std::chrono::floor<milliseconds>(poll->answered_at - poll->moved_at);
  // Its clock is made up.
  if (is_development_chain(endpoint->facts().chain_id.value_or(0))) return still;
  // The timestamp also shows a node that was stuck before the start, or is still syncing.
  const auto polled = std::chrono::floor<std::chrono::seconds>(
      std::chrono::system_clock::now().time_since_epoch() - (Clock::now() - poll->answered_at));
  const std::chrono::seconds made(
      std::clamp<std::int64_t>(poll->head.timestamp, 0, polled.count()));
  return std::max<milliseconds>(still, polled - made);
}

std::chrono::seconds Chain::time_between(std::int64_t first, std::int64_t second) const {
  const Endpoint* endpoint = last_polled_;
  if (endpoint == nullptr) return {};
  return endpoint->upstream().block_times.between(first, second);
}

std::size_t Chain::choose_endpoint(Priority priority) {
  const std::scoped_lock lock(mutex_);
  const std::vector<Cooldown>& rests = refusals_.at(priority).rests;
  const auto now = Clock::now();
  std::vector<std::size_t> candidates;
  for (std::size_t i = 0; i < rests.size(); ++i) {
    if (!rests[i].lasts_at(now)) candidates.push_back(i);
  }
  return candidates.empty() ? 0 : pool().choose(candidates);
}

Error Chain::judge(std::size_t index, Priority priority, Error error) {
  if (priority == Priority::kLive && error.retry != Retry::kStopped)
    troubles_.report(this, error.describe());
  if (error.retry == Retry::kBackoff && error.kind != Error::Kind::kOtherEndpoint)
    pool().set_aside(index);
  if (error.retry != Retry::kNever) return error;
  const std::scoped_lock lock(mutex_);
  const auto now = Clock::now();
  Refusals& refusals = refusals_.at(priority);
  // Long enough for the engine's slowest retries to reach every other endpoint.
  const auto shortest = std::chrono::seconds(20) * std::ssize(refusals.rests);
  refusals.rests[index].begin(now, shortest);
  if (!std::ranges::all_of(refusals.rests,
                           [&](const Cooldown& rest) { return rest.lasts_at(now); })) {
    error.retry = Retry::kBackoff;
    error.message += "; turning to another endpoint";
  } else if (error.kind == Error::Kind::kRefused && pool_->upstream(index).is_verified &&
             refusals.forgive_another(now)) {
    error.retry = Retry::kBackoff;
  } else if (refusals.rests.size() > 1) {
    error.message += "; no other endpoint can serve this either";
  }
  return error;
}

bool Chain::Refusals::forgive_another(Clock::time_point now) {
  if (now - std::exchange(last, now) > kRefusalsForgottenAfter) recent = 0;
  return ++recent < kRefusalsToStop;
}

Result<> Chain::check_chain_id(RpcClient& node) {
  const std::int64_t id = TRY(pool().check_chain_id(node));
  node.endpoint().learn([&](Endpoint::Facts& facts) { facts.chain_id = id; });
  return {};
}

bool Chain::is_recent(const HeadPoll& poll) const {
  return Clock::now() - poll.answered_at < options_.poll_interval;
}

Result<Tips> Chain::read_tips(RpcClient& node, const Tips& before) {
  const auto suits = [&](const HeadPoll& poll) {
    return poll.answered_at > before.polled_at && is_recent(poll);
  };
  return tips_from(node, suits, /*is_first=*/before.head.hash.empty());
}

Result<Tips> Chain::read_fresh_tips(RpcClient& node) {
  const auto suits = [now = Clock::now()](const HeadPoll& poll) { return poll.asked_at >= now; };
  return tips_from(node, suits, /*is_first=*/true);
}

Result<Tips> Chain::tips_from(RpcClient& node, const HeadWatch::Suits& suits, bool is_first) {
  const auto ask = [&](HeadPoll last) -> Result<HeadPoll> {
    last = TRY(ask_for_head(node, std::move(last), is_first));
    for (auto pause = std::min(kFirstFinalityPause, options_.poll_interval);
         !last.finalized && last.finality_refusals < kRefusalsBeforeDepth; pause *= 2) {
      if (!sleep_for(pause, node.stop())) return stopped();
      last = TRY(ask_for_head(node, std::move(last), /*is_first=*/true));
    }
    last.aged = TRY(find_aged_blocks(node, last));
    return last;
  };
  // Live readers may wait for this very poll.
  const Priority own = node.priority();
  node.set_priority(Priority::kLive);
  troubles_.expect(&node, head_overdue_at(node));
  auto polled = node.endpoint().upstream().heads.get(suits, ask, node.stop());
  troubles_.resolve(&node);
  node.set_priority(own);
  Tips tips = tips_of(TRY(std::move(polled)), options_.finality_depth);
  last_head_seen_ = tips.head.number;
  last_final_seen_ = tips.final_block;
  blocks_read_singly_ = std::max(tips.head.number - tips.settled_block, kNearHeadBlocks);
  last_polled_ = &node.endpoint();
  troubles_.resolve(this);
  return tips;
}

Result<> Chain::poll_ahead(RpcClient& node) {
  const auto due = [&](const HeadPoll& poll, const Announcement* announced) {
    const auto round_trip = poll.answered_at - poll.asked_at;
    // After an announcement, the poll goes with the calls for that block.
    if (announced != nullptr || !options_.follows_rhythm || 2 * round_trip > kPollAheadLasts)
      return Clock::time_point::max();
    return next_poll_after(poll, nullptr) - round_trip;  // The read takes that long at least.
  };
  return node.endpoint().upstream().heads.ask_ahead(
      due, [&](const HeadPoll& last) { return send_poll(node, last, /*is_first=*/false); });
}

Result<HeadPoll> Chain::ask_for_head(RpcClient& node, HeadPoll poll, bool is_first) {
  ActiveErrors* active_errors = log_.active_errors();
  if (active_errors != nullptr) active_errors->expect(&poll, head_overdue_at(node));
  auto sent = send_poll(node, poll, is_first);
  auto answered =
      sent.and_then([&](const auto& one) { return node.finish(std::move(one->exchange)); });
  if (active_errors != nullptr) active_errors->resolve(&poll);
  const Reply reply = TRY(std::move(answered));
  const auto* head = std::get_if<BlockHeader>(&reply.answers.back());
  if (head == nullptr) return node.error_for(reply.answers.back(), "the latest block");
  if (head->number == 0 &&
      chain_id_of(pool().options().prefix) == node.endpoint().facts().chain_id) {
    return fail_for_now(fmt::format("{} lags: it reports its head as 0, so it is still syncing",
                                    node.endpoint().url().origin()));
  }

  ancestry().remember(*head);
  if (poll.head.number >= 0 && head->number > poll.head.number)
    poll.rhythm.note(head->number - poll.head.number, poll.asked_at, (*sent)->asked_at);
  poll.asked_at = (*sent)->asked_at;
  poll.answered_at = Clock::now();
  if (head->hash != poll.head.hash) poll.moved_at = poll.answered_at;
  poll.head = *head;
  if (!(*sent)->has_finality) return poll;
  if (const auto* finalized = std::get_if<BlockHeader>(&reply.answers.front())) {
    poll.finalized = *finalized;
    poll.finality_head = head->hash;
  } else {
    const auto* fault = std::get_if<Fault>(&reply.answers.front());
    const bool lacks_tag = fault != nullptr && fault->code == kInvalidParameters;
    poll.finality_refusals = std::min(
        poll.finality_refusals + (lacks_tag ? kRefusalsBeforeDepth : 1), kFinalityAttempts);
    if (!poll.finalized) poll.finality_head = head->hash;
  }
  return poll;
}

bool Chain::is_known_to_stand(RpcClient& node, const ChainCursor& cursor) {
  const auto poll = node.endpoint().upstream().heads.newest();
  return poll && is_recent(*poll) &&
         ancestry().hash_at(cursor.block, poll->head.number, poll->head.hash) == cursor.hash &&
         ancestry().all_lead_to(poll->head, poll->asked_at);
}

Chain::Clock::time_point Chain::next_poll_after(const HeadPoll& poll,
                                                const Announcement* announced) const {
  const bool is_head = announced != nullptr && announced->header.hash == poll.head.hash;
  const bool is_news =
      announced != nullptr && !is_head && announced->header.number >= poll.head.number;
  if (is_news && announced->heard_at > poll.asked_at) return announced->heard_at;
  if (!options_.follows_rhythm) return poll.answered_at + options_.poll_interval;
  if (is_news && poll.asked_at - announced->heard_at < kPatienceForAnnounced)
    return poll.answered_at + kPauseForAnnounced;
  return is_head ? poll.rhythm.next_check(poll.asked_at)
                 : poll.rhythm.next_poll(poll.asked_at, options_.poll_interval);
}

Result<> Chain::wait_for_next_poll(RpcClient& node, const Tips& tips, Wait wait) {
  report_lag(node, wait.wanted_block, wait.has_begun);
  Upstream& upstream = node.endpoint().upstream();
  const auto due = [&](const HeadPoll& newest, const Announcement* announced) {
    const auto usual = tips.polled_at + options_.poll_interval;
    if (!wait.is_caught_up)
      return announced != nullptr ? std::min(usual, tips.polled_at + kUsualPollInterval) : usual;
    if (newest.answered_at == tips.polled_at) return next_poll_after(newest, announced);
    // Another reader has polled since.
    return options_.follows_rhythm || newest.head.hash != tips.head.hash ? tips.polled_at : usual;
  };
  const bool subscribes = node.priority() == Priority::kLive;
  const auto wakes = [&](const HeadPoll& newest, const Announcement* announced) {
    const auto time = due(newest, announced);
    return subscribes ? std::min(time, upstream.subscription.next_attempt()) : time;
  };
  do {
    if (subscribes) upstream.subscription.keep_up(pool().transport(), upstream.request);
    if (!upstream.heads.wait_until(wakes, node.stop())) return stopped();
  } while (!upstream.heads.is_due(due));

  const Endpoint& best = endpoints_[choose_endpoint(node.priority())];
  if (&best == &node.endpoint()) return {};
  return std::unexpected(Error{
      .message =
          fmt::format("moving from {} to {}", node.endpoint().url().origin(), best.url().origin()),
      .retry = Retry::kBackoff,
      .kind = Error::Kind::kOtherEndpoint});
}

void Chain::report_lag(RpcClient& node, std::int64_t wanted_block, bool has_begun) {
  const auto poll = node.endpoint().upstream().heads.newest();
  const auto now = Clock::now();
  const Clock::duration stall = kIntervalsToStall * pool().options().health_check_interval;
  const std::scoped_lock lock(mutex_);
  if (!poll || now < next_lag_report_) return;
  const std::string& origin = node.endpoint().url().origin();
  const std::int64_t head = poll->head.number;
  const Clock::duration still = poll->answered_at - poll->moved_at;
  // A head that goes back by a block or two, as behind a balancer, is no news.
  const bool is_short = wanted_block > head + kUnremarkableLag;
  if (is_short && !has_begun) {
    log_.warn("start_at is block {}, and the chain at {} is only at block {}; waiting for it",
              wanted_block, origin, head);
  } else if (is_short) {
    log_.warn("{} lags: it is at block {}, and block {} is wanted next; waiting for it", origin,
              head, wanted_block);
  } else if (still >= stall) {
    log_.warn("{} may lag: its head has stayed at block {} for {} s", origin, head,
              std::chrono::round<std::chrono::seconds>(still).count());
  } else {
    return;
  }
  // A chain that stays idle is reported ever more rarely.
  next_lag_report_ = now + std::clamp<Clock::duration>(still, stall, 60 * stall);
}

}  // namespace penstock::evm
