#include "evm/datasets/balance_dataset.h"

#include <ranges>

#include <fmt/format.h>

#include "evm/cache/cached_calls.h"

namespace penstock::evm {
namespace {

// History is given out in pieces, each ending with the block that takes it past this. So a failure
// does not undo all calls of a long range.
constexpr std::size_t kHoldingsPerPiece = 4000;

// Finds in the logs whose balances may have changed, and asks their contracts.
class BalanceDataset final : public DatasetFetcher {
 public:
  BalanceDataset(RpcClient& node, const BalanceTable& table, std::unique_ptr<DatasetFetcher> logs,
                 ChainCache* cache)
      : node_(node), table_(table), logs_(std::move(logs)), cache_(cache) {}

  Result<std::optional<BlockBatch>> read_final(std::int64_t first, std::int64_t last,
                                               bool with_first_header) override {
    if (with_first_header || std::exchange(rest_first_, std::nullopt) != first) {
      if (!take(TRY(logs_->read_final(first, last, with_first_header)))) return std::nullopt;
    }
    return next_piece(kHoldingsPerPiece);
  }

  Result<std::optional<BlockBatch>> read_recent(std::int64_t first, std::int64_t last,
                                                const BlockHeader& head) override {
    if (!take(TRY(logs_->read_recent(first, last, head)))) return std::nullopt;
    return next_piece(rest_.size());
  }

  Result<> expect(std::span<const BlockHeader> announced) override {
    return logs_->expect(announced);
  }
  void confirm() override { logs_->confirm(); }
  void rest() override { logs_->rest(); }

 private:
  bool take(std::optional<BlockBatch> logs) {
    rest_first_.reset();
    if (!logs) return false;
    rest_ = logs->rows ? holdings_in(table_, *logs->rows) : std::vector<Holding>();
    whole_ = {.through = std::move(logs->through), .headers = std::move(logs->headers)};
    return true;
  }

  Result<std::optional<BlockBatch>> next_piece(std::size_t size) {
    auto end = rest_.begin() + static_cast<std::ptrdiff_t>(std::min(size, rest_.size()));
    while (end != rest_.end() && end->position.unit == std::prev(end)->position.unit) ++end;
    std::vector piece(std::make_move_iterator(rest_.begin()), std::make_move_iterator(end));
    rest_.erase(rest_.begin(), end);

    const std::vector calls(std::from_range, piece | std::views::transform(&Holding::question));
    auto answers = call_contracts_once(node_, cache_, calls);
    if (!answers && answers.error().kind == Error::Kind::kNoBlock)
      return node_.not_yet(
          fmt::format("has the logs of block {} but not its state", calls.back().block));
    if (!answers) return std::unexpected(std::move(answers).error());
    for (auto&& [holding, answer] : std::views::zip(piece, *answers)) holding.take_answer(answer);

    BlockBatch batch = whole_;
    if (!rest_.empty()) {
      batch.through = {.block = piece.back().position.unit, .hash = piece.back().block_hash};
      rest_first_ = batch.through.block + 1;
    }
    std::erase_if(piece, [](const Holding& one) { return !one.is_transferred && !one.balance; });
    if (piece.empty()) return batch;
    for (const Holding& holding : piece) {
      auto& blocks = batch.blocks_with_rows;
      if (blocks.empty() || blocks.back().block != holding.position.unit)
        blocks.push_back({.block = holding.position.unit, .hash = holding.block_hash});
    }
    Batch rows = TRY(balance_rows(piece));
    batch.rows = std::move(rows.rows);
    batch.positions = std::move(rows.positions);
    return batch;
  }

  RpcClient& node_;
  const BalanceTable& table_;
  std::unique_ptr<DatasetFetcher> logs_;
  ChainCache* cache_;
  BlockBatch whole_;                        // Without rows.
  std::vector<Holding> rest_;               // Of `whole_`, not yet given out.
  std::optional<std::int64_t> rest_first_;  // The block with which they begin, while they are good.
};

}  // namespace

Result<std::unique_ptr<DatasetFetcher>> make_fetcher(RpcClient& node, const BalanceTable& table,
                                                     std::unique_ptr<DatasetFetcher> logs,
                                                     ChainCache* cache) {
  return std::make_unique<BalanceDataset>(node, table, std::move(logs), cache);
}

}  // namespace penstock::evm
