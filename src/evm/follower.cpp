#include "evm/follower.h"

#include <algorithm>
#include <numeric>

#include <arrow/record_batch.h>

#include "base/duration.h"
#include "evm/fork.h"
#include "evm/log_fetcher.h"

namespace penstock::evm {
namespace {

// Blocks this near the head are read by hash even when final: behind a balancer, the node that
// serves the logs may not have them yet.
constexpr std::int64_t kNearHeadBlocks = 16;
// After this many polls of "not yet", the wait is reported and another endpoint gets its turn.
constexpr int kPatiencePolls = 8;
// A segment ends with the block that takes it past this.
constexpr std::size_t kMaxSegmentRows = 16'384;

enum class Step : std::uint8_t { kMoved, kCaughtUp, kNotYet };

class Follower {
 public:
  Follower(Chain& chain, RpcClient& node, const FollowPlan& plan, const EventHandler& handle)
      : chain_(chain),
        node_(node),
        plan_(plan),
        handle_(handle),
        fetcher_(node, plan.table),
        cursor_(plan.after) {}

  Result<> run() {
    bool with_finality = true;
    for (int waits = 0;;) {
      Tips tips = TRY(chain_.read_tips(node_, tips_, with_finality));
      // Finality moves only with the head. Asking in the next poll costs new rows no time.
      with_finality = tips.head.hash != tips_.head.hash;
      tips_ = std::move(tips);

      const Step step = TRY(advance());
      if (step == Step::kNotYet && ++waits >= kPatiencePolls) {
        return node_is_behind(node_, tips_.head.number, next_block());
      }
      if (step != Step::kNotYet) waits = 0;
      if (step == Step::kCaughtUp && is_finished()) return {};
      if (step != Step::kMoved && !sleep_for(chain_.options().poll_interval, node_.stop())) {
        return stopped();
      }
    }
  }

 private:
  std::int64_t next_block() const { return std::max(cursor_.block + 1, plan_.first_block); }

  std::int64_t target() const {
    return std::min(tips_.head.number - chain_.options().confirmations, plan_.last_block);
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
    const std::int64_t settled =
        std::min({target(), tips_.final_block, tips_.head.number - kNearHeadBlocks});
    return next_block() <= settled ? read_history(settled) : read_recent();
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
    const ChainCursor cursor = cursor_at(cursor_.block, cursor_.hash);
    if (!announced || cursor != cursor_) TRY(deliver({}, cursor));
    node_.endpoint().made_progress();
    return Step::kCaughtUp;
  }

  // The cursor for a block that has just been shown to be on the node's chain.
  ChainCursor cursor_at(std::int64_t block, std::string hash) const {
    std::int64_t final_block = std::clamp(tips_.final_block, cursor_.final_block, block);
    if (final_block > cursor_.final_block && !tips_.final_hash.empty()) {
      // A stale node behind a balancer may have led us along a fork that lost.
      const auto ours = chain_.ancestry().hash_at(tips_.final_block, block, hash);
      if (ours && *ours != tips_.final_hash) final_block = cursor_.final_block;
    }
    return {block, final_block, std::move(hash)};
  }

  Step step_after_reading() {
    if (next_block() <= target()) return Step::kMoved;
    checked_head_ = tips_.head.hash;
    return Step::kCaughtUp;
  }

  Result<Step> read_history(std::int64_t last) {
    for (bool check_link = needs_link(); next_block() <= last; check_link = false) {
      auto fetched = TRY(fetcher_.next_range(next_block(), last, check_link));
      if (!fetched) return Step::kNotYet;
      if (check_link && fetched->headers.front().parent_hash != cursor_.hash) {
        return after_broken_link();
      }
      const BlockHeader& end = fetched->headers.back();
      const bool is_final_tip = end.number == tips_.final_block && !tips_.final_hash.empty();
      if (is_final_tip && end.hash != tips_.final_hash) return Step::kNotYet;
      if (!TRY(deliver_history(fetched->logs, end))) return Step::kNotYet;
    }
    return step_after_reading();
  }

  // Delivers in pieces that each need one round of headers at most, so that a rate limit cannot
  // undo the whole range. False if the node lacks a header or contradicts its logs.
  Result<bool> deliver_history(std::span<EventLog> logs, const BlockHeader& end) {
    for (;;) {
      const Load load = node_.endpoint().load();
      std::vector<std::int64_t> undated;
      std::size_t count = 0;
      for (; count < logs.size(); ++count) {
        const EventLog& log = logs[count];
        const bool starts_block = count == 0 || logs[count - 1].block_number != log.block_number;
        const bool is_full =
            count >= kMaxSegmentRows || undated.size() >= load.batch_calls * load.requests;
        if (starts_block && is_full) break;
        if (log.block_timestamp == 0 && (undated.empty() || undated.back() != log.block_number)) {
          undated.push_back(log.block_number);
        }
      }
      const auto piece = logs.first(count);
      logs = logs.subspan(count);
      if (!TRY(add_timestamps(piece, undated))) return false;
      if (logs.empty()) {
        TRY(deliver(piece, {end.number, end.number, end.hash}));
        return true;
      }
      const EventLog& last = piece.back();
      TRY(deliver(piece, {last.block_number, last.block_number, std::string(last.block_hash)}));
    }
  }

  Result<bool> add_timestamps(std::span<EventLog> logs, std::span<const std::int64_t> blocks) {
    const auto headers = TRY(node_.headers(blocks));
    return headers && std::ranges::all_of(*headers, [&](const BlockHeader& header) {
             return stamp_logs(logs, header);
           });
  }

  // The headers of the next few blocks. Empty if some are missing, or they straddle two forks.
  Result<std::optional<std::vector<BlockHeader>>> next_headers() {
    const std::int64_t first = next_block();
    const std::int64_t last = std::min(target(), first + fetcher_.blocks_at_once() - 1);
    const bool reaches_head = last == tips_.head.number;
    std::vector<std::int64_t> numbers(static_cast<std::size_t>(last - first + 1));
    std::ranges::iota(numbers, first);
    if (reaches_head) numbers.pop_back();
    auto headers = TRY(node_.headers(numbers));
    if (!headers) return std::nullopt;
    if (reaches_head) headers->push_back(tips_.head);
    const auto breaks = [](const BlockHeader& parent, const BlockHeader& child) {
      return child.parent_hash != parent.hash;
    };
    if (std::ranges::adjacent_find(*headers, breaks) != headers->end()) return std::nullopt;
    return headers;
  }

  Result<Step> read_recent() {
    auto headers = TRY(next_headers());
    if (!headers) return Step::kNotYet;
    if (needs_link() && headers->front().parent_hash != cursor_.hash) return after_broken_link();
    const auto fetched = TRY(fetcher_.by_hash(*std::move(headers)));
    if (!fetched) return Step::kNotYet;
    for (const auto& header : fetched->headers) chain_.ancestry().remember(header);
    const BlockHeader& end = fetched->headers.back();
    TRY(deliver(fetched->logs, cursor_at(end.number, end.hash)));
    return step_after_reading();
  }

  Result<> deliver(std::span<const EventLog> logs, const ChainCursor& through) {
    cursor_ = through;
    Segment segment{.through = through, .caught_up = next_block() > target()};
    segment.positions.reserve(logs.size());
    for (const auto& log : logs) {
      const std::int64_t block = log.block_number;
      if (segment.positions.empty() || segment.positions.back().unit != block) {
        segment.blocks_with_rows.push_back(
            {block, std::min(block, through.final_block), std::string(log.block_hash)});
      }
      segment.positions.insert(segment.positions.end(), plan_.table.count_rows(log),
                               {block, log.log_index});
    }
    if (!logs.empty()) {
      auto columns = TRY(plan_.table.build_columns(logs));
      segment.rows = arrow::RecordBatch::Make(plan_.table.schema, std::ssize(segment.positions),
                                              std::move(columns));
    }
    node_.endpoint().made_progress();
    return handle_(std::move(segment));
  }

  Chain& chain_;
  RpcClient& node_;
  const FollowPlan& plan_;
  const EventHandler& handle_;
  LogFetcher fetcher_;
  ChainCursor cursor_;
  Tips tips_;
  std::string checked_head_;  // The head under which the cursor was last reported as caught up.
};

}  // namespace

Result<> follow(Chain& chain, const FollowPlan& plan, const EventHandler& handle,
                std::stop_token stop) {
  return chain.with_node(
      std::move(stop), [&](RpcClient& node) { return Follower(chain, node, plan, handle).run(); });
}

}  // namespace penstock::evm
