#include "evm/chain/follower.h"

#include <algorithm>
#include <utility>

#include "evm/cache/cached_fetcher.h"
#include "evm/chain/fork.h"
#include "evm/chain/headers.h"

namespace penstock::evm {
namespace {

// After this many polls of "not yet", the wait is reported and another endpoint gets its turn.
constexpr int kPatiencePolls = 8;
// A batch may have thousands of places to resume from, so each gets a shorter trail.
constexpr std::size_t kMarksOfResumePoint = 32;
// A reader that trails the head proves its blocks as one at the head does. It begins this far back,
// for those that came due during a restart, and leaves off when it is further behind than that.
constexpr std::int64_t kProvenAtStart = 64;
constexpr std::int64_t kMostBlocksProven = 10'000;

enum class Step : std::uint8_t { kMoved, kCaughtUp, kNotYet };

class Follower {
 public:
  Follower(Chain& chain, RpcClient& node, DatasetFetcher& fetcher, const FollowPlan& plan,
           const EventHandler& handle)
      : chain_(chain),
        node_(node),
        fetcher_(fetcher),
        plan_(plan),
        handle_(handle),
        cursor_(plan.after) {}

  Result<> run() {
    for (int waits = 0;;) {
      TRY(fetcher_.expect(announced_blocks()));
      tips_ = TRY(chain_.read_tips(node_, tips_));
      node_.take_cause_of_wait();
      const Step step = TRY(advance());
      if (step == Step::kNotYet && ++waits >= kPatiencePolls) {
        return node_is_behind(node_, tips_.head.number, next_block());
      }
      if (step != Step::kNotYet) waits = 0;
      if (step == Step::kCaughtUp && is_finished()) return {};
      if (step == Step::kMoved) continue;
      fetcher_.rest();
      TRY(chain_.wait_for_next_poll(node_, tips_,
                                    {next_block(), needs_link(), step == Step::kCaughtUp}));
    }
  }

 private:
  std::int64_t next_block() const { return std::max(cursor_.block + 1, plan_.first_block); }

  std::int64_t newest_due() const {
    const std::int64_t deep_enough =
        tips_.head.number - std::max(chain_.options().confirmations, plan_.confirmations);
    return plan_.is_only_final ? std::min(deep_enough, tips_.final_block) : deep_enough;
  }

  std::int64_t target() const { return std::min(newest_due(), plan_.last_block); }

  // Each only once, since the node may take many polls to show them, or never do.
  std::vector<BlockHeader> announced_blocks() {
    if (!needs_link() || newest_due() != tips_.head.number) return {};
    auto blocks = node_.endpoint().upstream().heads.announced_after(cursor_);
    std::erase_if(blocks, [&](const BlockHeader& one) { return one.number > plan_.last_block; });
    if (blocks.empty() || blocks.back().hash == last_expected_) return {};
    last_expected_ = blocks.back().hash;
    return blocks;
  }

  // Up to here blocks are read in ranges, which are only sampled.
  std::int64_t last_of_history() {
    const std::int64_t due = newest_due();
    std::int64_t last = std::min(tips_.settled_block, tips_.head.number - kNearHeadBlocks);
    if (due == tips_.head.number || plan_.priority == Priority::kBackground) return last;
    node_.endpoint().learn([&](Endpoint::Facts& facts) {
      std::optional<std::int64_t>& first = facts.record.first_proven;
      if (!std::exchange(has_set_first_proven_, true))
        first = std::min(first.value_or(due), due - kProvenAtStart);
      last = std::min(last, std::max(first.value_or(due) - 1, due - kMostBlocksProven));
    });
    return last;
  }

  bool is_finished() const {
    return next_block() > plan_.last_block && (plan_.ends || cursor_.final_block == cursor_.block);
  }

  Result<Step> advance() {
    if (next_block() > target()) return stand_by();
    if (next_block() > cursor_.block + 1 && !cursor_.hash.empty()) {
      // No parent link spans a jump, so the cursor is checked on its own first.
      if (const auto step = TRY(check_cursor())) return *step;
    }
    const std::int64_t settled = std::min(target(), last_of_history());
    if (next_block() > settled) return read_recent();
    // A batch ends with the final block, so that the trail has its hash.
    const bool begins_final = next_block() <= tips_.final_block;
    return read_history(begins_final ? std::min(settled, tips_.final_block) : settled);
  }

  // Rewinds if the cursor's block is orphaned. Empty if it stands.
  Result<std::optional<Step>> check_cursor() {
    auto surviving = TRY(find_surviving(chain_, node_, cursor_, tips_.head));
    if (!surviving) return Step::kNotYet;
    if (*surviving == cursor_) return std::nullopt;
    cursor_ = *std::move(surviving);
    checked_head_.clear();
    TRY(handle_(Fork{cursor_}));
    return Step::kMoved;
  }

  Result<Step> after_broken_link() { return TRY(check_cursor()).value_or(Step::kNotYet); }

  bool needs_link() const { return !cursor_.hash.empty() && next_block() == cursor_.block + 1; }

  // Nothing new to read, but a fork may have replaced what was read, or finality may have moved.
  Result<Step> stand_by() {
    const bool announced = !checked_head_.empty();
    if (checked_head_ != tips_.head.hash) {
      if (const auto step = TRY(check_cursor())) return *step;
      checked_head_ = tips_.head.hash;
    }
    if (!announced || final_block_at(cursor_) != cursor_.final_block) {
      TRY(deliver({.through = cursor_}));
    }
    node_.endpoint().made_progress();
    return Step::kCaughtUp;
  }

  // How much is final, for a block that has just been shown to be on the node's chain.
  std::int64_t final_block_at(const ChainCursor& place) const {
    if (!tips_.tagged_hash.empty()) {
      // A stale node behind a balancer may have led us along a fork that lost.
      const auto ours = chain_.ancestry().hash_at(tips_.tagged_block, place.block, place.hash);
      if (ours && *ours != tips_.tagged_hash) return cursor_.final_block;
    }
    return std::clamp(tips_.final_block, cursor_.final_block, place.block);
  }

  Step step_after_reading() {
    if (next_block() <= target()) return Step::kMoved;
    checked_head_ = tips_.head.hash;
    return Step::kCaughtUp;
  }

  bool breaks_link(const BlockBatch& batch) const {
    const BlockHeader& first = batch.headers.front();
    return needs_link() && first.number == next_block() && first.parent_hash != cursor_.hash;
  }

  bool is_due(const BlockBatch& batch) const {
    return !plan_.is_only_final || final_block_at(batch.through) == batch.through.block;
  }

  Result<Step> read_history(std::int64_t last) {
    for (bool is_first = true; next_block() <= last; is_first = false) {
      // Here a fork may come between two batches, if the node's finality is not to be believed.
      const bool is_shallow =
          next_block() > std::max(tips_.final_block, tips_.head.number - kDepthWithoutTag);
      const bool check_link = needs_link() && (is_first || is_shallow);
      auto batch = TRY(fetcher_.read_final(next_block(), last, check_link));
      if (!batch) return Step::kNotYet;
      if (breaks_link(*batch)) return after_broken_link();
      const BlockHeader& end = batch->headers.back();
      if (end.number == tips_.tagged_block && end.hash != tips_.tagged_hash) return Step::kNotYet;
      if (!is_due(*batch)) return Step::kNotYet;
      TRY(deliver_read(*std::move(batch)));
    }
    return step_after_reading();
  }

  Result<Step> read_recent() {
    if (!plan_.ends && plan_.priority == Priority::kLive) TRY(chain_.poll_ahead(node_));
    auto batch = TRY(fetcher_.read_recent(next_block(), target(), tips_.head));
    if (!batch) return Step::kNotYet;
    if (breaks_link(*batch)) return after_broken_link();
    for (const auto& header : batch->headers) chain_.ancestry().remember(header);
    if (!is_due(*batch)) return Step::kNotYet;
    TRY(deliver_read(*std::move(batch)));
    return step_after_reading();
  }

  // All that is known of the fork that leads to the end of `batch`.
  Trail trail_through(const BlockBatch& batch) {
    Trail trail = cursor_.trail;
    trail.add(cursor_.block, cursor_.hash);
    for (const ChainCursor& one : batch.blocks_with_rows) trail.add(one.block, one.hash);
    for (const BlockHeader& header : batch.headers) {
      trail.add(header.number - 1, header.parent_hash);
      trail.add(header.number, header.hash);
    }
    // The final block may have left a long trail, or lie before where reading began.
    const ChainCursor& through = batch.through;
    const std::int64_t final_block = through.final_block;
    const auto has_final = [&] {
      const auto mark = trail.last_before(final_block + 1);
      return final_block < 0 || (mark && mark->block == final_block);
    };
    if (!has_final()) {
      trail.add(final_block,
                chain_.ancestry().hash_at(final_block, through.block, through.hash).value_or(""));
    }
    if (!has_final() && !std::exchange(has_asked_for_final_, true)) {
      const auto header = fetch_header(node_, final_block).value_or(std::nullopt);
      if (header) trail.add(final_block, header->hash);
    }
    return trail;
  }

  Result<> deliver_read(BlockBatch batch) {
    Result<> delivered = deliver(std::move(batch));
    fetcher_.confirm();  // Also if the reader is stopped, since the next may want these blocks.
    return delivered;
  }

  Result<> deliver(BlockBatch batch) {
    ChainCursor& through = batch.through;
    through.final_block = final_block_at(through);
    const Trail trail = through.final_block < through.block ? trail_through(batch) : Trail();
    through.trail = trail.behind(through.block, through.final_block);
    for (ChainCursor& one : batch.blocks_with_rows) {
      one.final_block = std::min(one.block, through.final_block);
      one.trail = one.block == through.block
                      ? through.trail
                      : trail.behind(one.block, one.final_block, kMarksOfResumePoint);
    }
    cursor_ = through;
    node_.endpoint().made_progress();
    return handle_(Segment{.rows = std::move(batch.rows),
                           .positions = std::move(batch.positions),
                           .blocks_with_rows = std::move(batch.blocks_with_rows),
                           .through = std::move(through),
                           .caught_up = next_block() > target()});
  }

  Chain& chain_;
  RpcClient& node_;
  DatasetFetcher& fetcher_;
  const FollowPlan& plan_;
  const EventHandler& handle_;
  ChainCursor cursor_;
  Tips tips_;
  std::string checked_head_;  // The head under which the cursor was last reported as caught up.
  std::string last_expected_;
  bool has_asked_for_final_ = false;
  bool has_set_first_proven_ = false;
};

}  // namespace

Result<> follow(Chain& chain, const FollowPlan& plan, const EventHandler& handle,
                std::stop_token stop) {
  const auto read = [&](RpcClient& node) -> Result<> {
    const auto fetcher = TRY(make_cached_fetcher(node, plan.table, chain.options().cache.get()));
    return Follower(chain, node, *fetcher, plan, handle).run();
  };
  return chain.with_node(std::move(stop), read, plan.priority);
}

}  // namespace penstock::evm
