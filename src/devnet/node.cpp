#include "devnet/node.h"

#include <algorithm>
#include <utility>

namespace penstock::devnet {
namespace {

// Mining can reorganise too, so the chains are compared.
std::int64_t last_shared_block(const Chain& one, const Chain& other) {
  std::int64_t number = std::min(one.head(), other.head());
  while (one.skips(number) || !other.is_canonical(*one.block_at(number))) --number;
  return number;
}

}  // namespace

Node::Node(std::shared_ptr<const Chain> chain, const NodeSettings& settings, const Habits& habits)
    : settings_(settings), chain_(std::move(chain)), habits_(habits) {}

View Node::view(Manner manner) const {
  const std::scoped_lock lock(mutex_);
  View view{.chain = chain_};
  if (manner == Manner::kTruthful) return view;
  view.habits = habits_;
  view.is_rate_limited = Clock::now() < habits_set_ + habits_.rate_limit;
  for (const Arrival& arrival : arrivals_) {
    if (is_late(arrival)) view.first_late_block = std::min(view.first_late_block, arrival.first);
  }
  return view;
}

std::int64_t Node::mine(std::int64_t blocks) {
  const std::scoped_lock lock(mutex_);
  return move_to(chain_->after_mining(blocks));
}

Result<std::int64_t> Node::reorg(std::int64_t depth) {
  const std::scoped_lock lock(mutex_);
  return move_to(TRY(chain_->after_reorg(depth)));
}

Result<std::int64_t> Node::revert(std::int64_t blocks) {
  const std::scoped_lock lock(mutex_);
  return move_to(TRY(chain_->after_revert(blocks)));
}

Result<> Node::replace_habits(std::span<const std::string> texts) {
  const std::scoped_lock lock(mutex_);
  Habits habits = TRY(parse_habits(
      texts, chain_->is_simulated() ? Occasion::kRunningSimulation : Occasion::kRecordedChain));
  habits.shape = habits_.shape;
  habits_ = habits;
  habits_set_ = Clock::now();
  return {};
}

bool Node::take_lagging_answer() {
  const std::scoped_lock lock(mutex_);
  if (habits_.lagging_answers == 0) return false;
  --habits_.lagging_answers;
  return true;
}

std::int64_t Node::move_to(std::shared_ptr<const Chain> next) {
  std::erase_if(arrivals_, [&](const Arrival& arrival) { return !is_late(arrival); });
  if (habits_.late_logs.count() > 0) {
    arrivals_.push_back({last_shared_block(*chain_, *next) + 1, Clock::now()});
  }
  chain_ = std::move(next);
  return chain_->head();
}

bool Node::is_late(const Arrival& arrival) const {
  return Clock::now() < arrival.time + habits_.late_logs;
}

}  // namespace penstock::devnet
