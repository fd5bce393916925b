#include "evm/datasets/trace_dataset.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include <fmt/format.h>

#include "evm/chain/headers.h"
#include "evm/logs/receipts.h"
#include "evm/traces/normal_form.h"
#include "evm/traces/phantoms.h"
#include "evm/traces/trace_fetcher.h"
#include "evm/traces/trace_search.h"

namespace penstock::evm {
namespace {

constexpr std::size_t kBlockBytesPerRequest = std::size_t{4} << 20U;

// Empty unless each wanted row has a party that is named.
std::optional<TraceSearch::Parties> parties_of(const TraceTable& table) {
  TraceSearch::Parties parties;
  for (const TraceTable::Want& want : table.wants) {
    if (want.senders.empty() && want.recipients.empty()) return std::nullopt;
    parties.senders.insert_range(want.senders);
    parties.recipients.insert_range(want.recipients);
    // No frame shows a mint, but it goes to its transaction's sender.
    if (table.rows == TraceTable::Rows::kMovements && want.kinds.has(Movement::Kind::kMint))
      parties.senders.insert_range(want.recipients);
  }
  return parties;
}

// Reads a few blocks by number, then their traces by hash, and then whatever else the wanted rows
// need. Each step keeps only the blocks before its first failure, which the next read meets first.
class TraceDataset final : public DatasetFetcher {
  using enum Movement::Kind;

 public:
  TraceDataset(RpcClient& node, const TraceTable& table)
      : node_(node),
        table_(table),
        accounting_(Accounting::of(node.endpoint().facts().chain_id.value_or(0))),
        traces_(node, accounting_.may_have_other_rewards() ? TraceMethod::kTraceBlock
                                                           : TraceMethod::kCallTracer),
        receipts_(node) {
    if (auto parties = parties_of(table)) search_.emplace(node, *std::move(parties));
  }

  Result<std::optional<BlockBatch>> read_final(std::int64_t first, std::int64_t last,
                                               bool with_first_header) override {
    const bool searches = search_ && !with_first_header &&
                          !(table_.kinds_within({first, first}) - kHeaderKinds).empty();
    if (searches) TRY(search_->advance(first, last));
    const bool is_searched = searches && search_->searched().holds(first);
    if (is_searched) last = search_->searched().last;
    return read(plan(first, last, with_first_header ? first : first - 1, is_searched));
  }

  Result<std::optional<BlockBatch>> read_recent(std::int64_t first, std::int64_t last,
                                                const BlockHeader& head) override {
    auto batch = TRY(read(plan(first, last, last, /*is_searched=*/false)));
    if (batch && batch->through.block == head.number && batch->through.hash != head.hash)
      return std::nullopt;
    return batch;
  }

  Result<> check(std::int64_t number) {
    if (!needs_traces(table_.kinds_within({0, Accounting::kNever}))) return {};
    std::vector<Step> steps{{number, Kinds::all()}};
    TRY(add_blocks(steps));
    return steps.empty() ? Result<>() : traces_.check(std::move(steps.front().block));
  }

 private:
  struct Step {
    std::int64_t number = 0;
    Kinds kinds;
    bool is_hit = true;  // Otherwise no frame in it has a wanted party.
    FullBlock block;
  };

  bool gives_frames() const { return table_.rows == TraceTable::Rows::kFrames; }

  bool needs_traces(Kinds kinds) const {
    return kinds.has_any_of(kTracedKinds) ||
           (kinds.has(kReward) && accounting_.may_have_other_rewards());
  }

  bool needs_transactions(Kinds kinds) const {
    return needs_traces(kinds) || !(kinds - kHeaderKinds).empty();
  }

  // Which kinds a wanted party may get within the blocks, although no frame shows it.
  Kinds kinds_without_frames(BlockSpan blocks) const {
    Kinds kinds;
    for (const TraceTable::Want& want : table_.wants) {
      if (!want.recipients.empty()) kinds = kinds | want.kinds;
    }
    Kinds possible;
    if (!gives_frames() && blocks.last >= accounting_.withdrawals_from)
      possible = possible | Kinds{kWithdrawal};
    if (!gives_frames() && blocks.last >= accounting_.known_from) possible = possible | Kinds{kFee};
    if (accounting_.pays_miners(std::max<std::int64_t>(blocks.first, 1)))
      possible = possible | Kinds{kReward};
    return possible - (Kinds::all() - kinds);
  }

  // The next block from `number` on that can have a wanted row, or else `last`.
  std::int64_t next_to_read(std::int64_t number, std::int64_t last, bool is_searched) const {
    std::int64_t next = last;
    for (const TraceTable::Want& want : table_.wants) {
      if (want.blocks.last >= number) next = std::min(next, std::max(number, want.blocks.first));
    }
    if (!is_searched) return next;
    const std::int64_t hit = search_->next_hit(next);
    return kinds_without_frames({next, hit}).empty() ? hit : next;
  }

  // No block up to `gapless_through` is left out.
  std::vector<Step> plan(std::int64_t first, std::int64_t last, std::int64_t gapless_through,
                         bool is_searched) const {
    std::vector<Step> steps;
    std::size_t traced = 0;
    for (std::int64_t number = first;
         number <= last && steps.size() < blocks_at_once_ && traced < traces_.blocks_at_once();
         ++number) {
      if (number > gapless_through) number = next_to_read(number, last, is_searched);
      Step& step = steps.emplace_back(number, table_.kinds_within({number, number}));
      step.is_hit = !is_searched || search_->next_hit(number) == number;
      if (!step.is_hit)
        step.kinds = step.kinds - (Kinds::all() - kinds_without_frames({number, number}));
      if (step.is_hit && needs_traces(step.kinds)) ++traced;
      // Empty blocks cost nothing to trace.
      if (are_blocks_empty_) traced = 0;
    }
    return steps;
  }

  Result<std::optional<BlockBatch>> read(std::vector<Step> steps) {
    const std::int64_t first = steps.front().number;
    TRY(add_blocks(steps));
    if (steps.empty()) {
      auto header = TRY(skipped_height(node_, first));
      if (!header) return std::nullopt;
      return BlockBatch{.through = {.block = first, .hash = header->hash},
                        .headers = {*std::move(header)}};
    }
    std::list<std::string> bodies;
    TRY(add_frames(steps, bodies, [&](const Step& step) {
      return step.is_hit && needs_traces(step.kinds) && traces_.has_traces(step.block);
    }));
    for (Step& step : steps) TRY(correct_phantoms(node_, step.block));
    TRY(add_outcomes(steps));
    TRY(add_frames(steps, bodies, lacks_status));
    TRY(add_rewards(steps));
    if (steps.empty()) return std::nullopt;
    return batch_of(steps);
  }

  Result<> add_blocks(std::vector<Step>& steps) {
    std::vector<Call> calls;
    calls.reserve(steps.size());
    for (const Step& step : steps) {
      calls.push_back(needs_transactions(step.kinds) ? block_with_transactions(step.number)
                                                     : header_by_number(step.number));
    }
    const std::size_t limit = steps.size() == 1 ? kMaxBlockReplyBytes : kMaxReplyBytes;
    const Reply reply = TRY(node_.call(std::move(calls), limit, Results::kRaw));
    std::size_t done = 0;
    for (; done < steps.size() && !is_not_yet(reply.answers[done]); ++done) {
      Step& step = steps[done];
      auto block = block_in(reply.answers[done], step);
      if (!block && steps.size() == 1) return std::unexpected(std::move(block).error());
      if (!block && done == 0) {
        steps.resize(blocks_at_once_ = 1);
        return add_blocks(steps);
      }
      if (!block) break;
      if (block->header.is_hollow && needs_transactions(step.kinds)) {
        if (done == 0) TRY(report_unavailable(node_, block->header, "transactions"));
        break;
      }
      if (done > 0 && steps[done - 1].number + 1 == step.number &&
          steps[done - 1].block.header.hash != block->header.parent_hash) {
        break;
      }
      step.block = *std::move(block);
    }
    const Load load = node_.endpoint().load();
    blocks_at_once_ = done < steps.size()
                          ? std::max(done, 1UZ)
                          : std::min(next_step(blocks_at_once_, done, reply.bytes,
                                               load.requests * kBlockBytesPerRequest),
                                     load.requests * load.batch_calls);
    steps.resize(done);
    are_blocks_empty_ = std::ranges::none_of(
        steps, [&](const Step& step) { return step.is_hit && traces_.has_traces(step.block); });
    return {};
  }

  Result<FullBlock> block_in(const Answer& answer, const Step& step) {
    const std::string asked_for = fmt::format("block {}", step.number);
    const auto* raw = std::get_if<RawResult>(&answer);
    if (raw == nullptr) return node_.error_for(answer, asked_for);
    auto block = parser_.read_block(raw->json, needs_transactions(step.kinds));
    if (block && block->header.number == step.number) return *std::move(block);
    return node_.error_for(Fault{.message = block ? "the answer is another block"
                                                  : "the block is malformed: " + block.error()},
                           asked_for);
  }

  // Before Byzantium, only a trace says whether a transaction has failed.
  static bool lacks_status(const Step& step) {
    return step.kinds.has(kTransaction) &&
           std::ranges::any_of(step.block.transactions, [](const Transaction& one) {
             return one.frames.empty() && one.outcome && !one.outcome->has_succeeded;
           });
  }

  template <class Lacks>
  static std::vector<FullBlock*> blocks_that(std::vector<Step>& steps, Lacks lacks) {
    std::vector<FullBlock*> blocks;
    for (Step& step : steps) {
      if (lacks(step)) blocks.push_back(&step.block);
    }
    return blocks;
  }

  static void cut_before(std::vector<Step>& steps, const FullBlock& block) {
    steps.erase(std::ranges::find(steps, block.header.number, &Step::number), steps.end());
  }

  template <class Lacks>
  Result<> add_frames(std::vector<Step>& steps, std::list<std::string>& bodies, Lacks lacks) {
    const std::vector<FullBlock*> blocks = blocks_that(steps, lacks);
    if (blocks.empty()) return {};
    const auto done = traces_.fetch(blocks, bodies);
    if (!done && (blocks.front() == &steps.front().block || done.error().retry == Retry::kStopped))
      return std::unexpected(done.error());
    if (done.value_or(0) < blocks.size()) cut_before(steps, *blocks[done.value_or(0)]);
    return {};
  }

  bool needs_receipts(const Step& step) const {
    const FullBlock& block = step.block;
    if (block.header.transactions.empty()) return false;
    if (gives_frames()) return lacks_intrinsic_gas(block);
    const auto pays_wanted_party = [&](const TraceTable::Want& want) {
      return std::ranges::any_of(want.recipients, std::bind_front(collects_fees, std::cref(block)));
    };
    if (step.kinds.has(kFee) &&
        (step.is_hit || std::ranges::any_of(table_.wants, pays_wanted_party)))
      return true;
    return step.kinds.has(kTransaction) &&
           std::ranges::any_of(block.transactions, [](const Transaction& one) {
             return one.frames.empty() && !one.value.is_zero();
           });
  }

  Result<> add_outcomes(std::vector<Step>& steps) {
    const auto blocks = blocks_that(steps, [&](const Step& step) { return needs_receipts(step); });
    std::vector<BlockHeader> headers;
    headers.reserve(blocks.size());
    for (const FullBlock* block : blocks) headers.push_back(block->header);
    for (std::size_t done = 0; done < blocks.size();) {
      auto fetched = receipts_.fetch(std::span(headers).subspan(done));
      if (!fetched &&
          (blocks[done] == &steps.front().block || fetched.error().retry == Retry::kStopped)) {
        return std::unexpected(std::move(fetched).error());
      }
      if (!fetched || !*fetched) {
        cut_before(steps, *blocks[done]);
        break;
      }
      for (const auto& receipts : (*fetched)->blocks) TRY(join(receipts, *blocks[done++]));
    }
    return {};
  }

  Result<> join(std::span<const Receipt> receipts, FullBlock& block) {
    std::unordered_map<std::string_view, std::string_view> texts;
    for (const Receipt& receipt : receipts) texts.emplace(receipt.transaction_hash, receipt.json);
    for (Transaction& transaction : block.transactions) {
      if (transaction.is_system()) continue;
      const auto outcome = parser_.read_receipt(texts[transaction.hash], transaction);
      if (!outcome) {
        return node_.error_for(Fault{.message = "a receipt is malformed: " + outcome.error()},
                               fmt::format("the receipts of block {}", block.header.number));
      }
      transaction.outcome = *outcome;
    }
    count_all_gas(block);
    return {};
  }

  // callTracer has no rewards, and trace_block may be cut before them.
  Result<> add_rewards(std::vector<Step>& steps) {
    const auto blocks = blocks_that(steps, [&](const Step& step) {
      return step.kinds.has(kReward) && accounting_.pays_miners(step.number) &&
             step.block.rewards.size() != 1 + step.block.uncles;
    });
    std::vector<Call> calls;
    for (const FullBlock* block : blocks) {
      for (std::size_t i = 0; i < block->uncles; ++i) {
        calls.push_back({"eth_getUncleByBlockHashAndIndex",
                         fmt::format(R"(["{}","{:#x}"])", block->header.hash, i)});
      }
    }
    const Reply reply = TRY(node_.call(std::move(calls), kMaxReplyBytes, Results::kRaw));
    auto answer = reply.answers.begin();
    for (FullBlock* block : blocks) {
      std::vector<FullBlockParser::Uncle> uncles;
      for (; uncles.size() < block->uncles; ++answer) {
        const auto* raw = std::get_if<RawResult>(&*answer);
        auto uncle = parser_.read_uncle(raw != nullptr ? raw->json : "");
        if (!uncle)
          return node_.error_for(*answer,
                                 fmt::format("an uncle of block {}", block->header.number));
        uncles.push_back(*std::move(uncle));
      }
      block->rewards = mining_rewards(*block, uncles);
    }
    return {};
  }

  Result<BlockBatch> batch_of(std::vector<Step>& steps) {
    std::vector<FullBlock> blocks;
    blocks.reserve(steps.size());
    std::vector<Movement> movements;
    for (Step& step : steps) {
      const FullBlock& block = blocks.emplace_back(std::move(step.block));
      if (search_) search_->note(block);
      if (!gives_frames()) TRY(add_movements(block, step.kinds, accounting_, movements));
    }
    Batch rows = TRY(gives_frames() ? frame_rows(blocks) : movement_rows(movements));
    BlockBatch batch{.rows = rows.size() > 0 ? std::move(rows.rows) : nullptr,
                     .positions = std::move(rows.positions)};
    for (FullBlock& block : blocks) {
      batch.through = {.block = block.header.number, .hash = block.header.hash};
      if (std::ranges::binary_search(batch.positions, block.header.number, {}, &Position::unit))
        batch.blocks_with_rows.push_back(batch.through);
      batch.headers.push_back(std::move(block.header));
    }
    return batch;
  }

  RpcClient& node_;
  const TraceTable& table_;
  Accounting accounting_;
  FullBlockParser parser_;
  TraceFetcher traces_;
  ReceiptFetcher receipts_;
  std::optional<TraceSearch> search_;
  // Begins with one, so that a reader that is reopened after a fault always gets further.
  std::size_t blocks_at_once_ = 1;
  bool are_blocks_empty_ = false;
};

}  // namespace

Result<std::unique_ptr<DatasetFetcher>> make_fetcher(RpcClient& node, const TraceTable& table) {
  return std::make_unique<TraceDataset>(node, table);
}

Result<> check_traces(RpcClient& node, const TraceTable& table, std::int64_t block) {
  return TraceDataset(node, table).check(block);
}

}  // namespace penstock::evm
