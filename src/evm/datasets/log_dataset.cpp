#include "evm/datasets/log_dataset.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include <arrow/record_batch.h>

#include "evm/chain/headers.h"
#include "evm/logs/log_fetcher.h"

namespace penstock::evm {
namespace {

// A stretch of history ends with the block that takes it past this.
constexpr std::size_t kMaxStretchRows = 16'384;

class LogDataset final : public DatasetFetcher {
 public:
  LogDataset(RpcClient& node, const LogTable& table, const Keccak& keccak)
      : node_(node), table_(table), fetcher_(node, table, keccak) {}

  Result<std::optional<BlockBatch>> read_final(std::int64_t first, std::int64_t last,
                                               bool with_first_header) override {
    if (with_first_header || std::exchange(rest_first_, std::nullopt) != first) {
      rest_first_.reset();
      range_ = {};
      auto fetched = TRY(fetcher_.next_range(first, last, with_first_header));
      if (!fetched) return std::nullopt;
      range_ = *std::move(fetched);
      rest_ = range_.logs;
    }
    return next_piece();
  }

  Result<std::optional<BlockBatch>> read_recent(std::int64_t first, std::int64_t last,
                                                const BlockHeader& head) override {
    auto headers = TRY(next_headers(first, last, head));
    if (!headers) return std::nullopt;
    auto fetched = TRY(fetcher_.by_hash(*std::move(headers), last, head.number));
    if (!fetched) return std::nullopt;
    rest_first_.reset();
    range_ = *std::move(fetched);
    return stretch_of(range_.logs, range_);
  }

  Result<> expect(std::span<const BlockHeader> announced) override {
    announced = announced.first(std::min(std::ssize(announced), fetcher_.blocks_at_once()));
    expected_ = {};
    expected_headers_.reset();
    TRY(fetcher_.expect(announced));
    if (announced.empty()) return {};
    expected_ = {announced.front().number, announced.back().number};
    // The poll brings the head's header, but may find a later head if this reader is behind.
    if (announced.size() > 1 || was_overtaken_)
      expected_headers_ = TRY(ask_for_headers(node_, numbers_of(expected_)));
    return {};
  }

 private:
  static std::vector<std::int64_t> numbers_of(BlockSpan blocks) {
    return {std::from_range, std::views::iota(blocks.first, blocks.last + 1)};
  }

  // A range is given out in pieces that each need one round of headers at most, so that a rate
  // limit cannot undo all of it. Nothing if the node lacks a header or contradicts its logs.
  Result<std::optional<BlockBatch>> next_piece() {
    const Load load = node_.endpoint().load();
    std::vector<std::int64_t> undated;
    std::size_t count = 0;
    for (std::size_t rows = 0; count < rest_.size(); ++count) {
      const EventLog& log = rest_[count];
      const bool starts_block = count == 0 || rest_[count - 1].block_number != log.block_number;
      const bool is_full =
          rows >= kMaxStretchRows || undated.size() >= load.batch_calls * load.requests;
      if (starts_block && is_full) break;
      if (log.block_timestamp == 0 && (undated.empty() || undated.back() != log.block_number)) {
        undated.push_back(log.block_number);
      }
      rows += table_.count_rows(log);
    }
    const auto piece = rest_.first(count);
    rest_ = rest_.subspan(count);
    if (!TRY(add_timestamps(piece, undated))) return std::nullopt;
    BlockBatch stretch = TRY(stretch_of(piece, range_));
    if (!rest_.empty()) {
      stretch.through = stretch.blocks_with_rows.back();
      rest_first_ = stretch.through.block + 1;
    }
    return stretch;
  }

  Result<bool> add_timestamps(std::span<EventLog> logs, std::span<const std::int64_t> blocks) {
    const auto headers = TRY(fetch_headers(node_, blocks));
    return headers && std::ranges::all_of(*headers, [&](const BlockHeader& header) {
             return stamp_logs(logs, header);
           });
  }

  // The headers of the next few blocks. Empty if some are missing, or they straddle two forks.
  Result<std::optional<std::vector<BlockHeader>>> next_headers(std::int64_t first,
                                                               std::int64_t last,
                                                               const BlockHeader& head) {
    const BlockSpan expected = std::exchange(expected_, {});
    auto asked = std::exchange(expected_headers_, std::nullopt);
    last = std::min(last, first + fetcher_.blocks_at_once() - 1);
    const bool is_expected =
        expected.first == first && expected.size() > 0 && expected.last <= last;
    was_overtaken_ = is_expected && expected.last < last;
    if (is_expected) last = expected.last;
    if (!is_expected) asked.reset();
    const bool reaches_head = last == head.number && !asked;
    auto headers = TRY(fetch_headers(node_, numbers_of({first, reaches_head ? last - 1 : last}),
                                     std::move(asked)));
    if (!headers) return std::nullopt;
    if (reaches_head) headers->push_back(head);
    if (!are_linked(*headers) || (last == head.number && headers->back().hash != head.hash))
      return std::nullopt;
    return headers;
  }

  Result<BlockBatch> stretch_of(std::span<const EventLog> logs, const FetchedLogs& fetched) const {
    BlockBatch stretch = TRY(batch_of_logs(table_, logs));
    stretch.through = fetched.through;
    stretch.headers = fetched.headers;
    return stretch;
  }

  RpcClient& node_;
  const LogTable& table_;
  LogFetcher fetcher_;
  BlockSpan expected_;
  std::optional<Exchange> expected_headers_;
  bool was_overtaken_ = false;  // The last poll went beyond the expected blocks.
  FetchedLogs range_;
  std::span<EventLog> rest_;  // Of `range_`, not yet given out.
  std::optional<std::int64_t>
      rest_first_;  // The block with which `rest_` begins, while it is good.
};

}  // namespace

Result<BlockBatch> batch_of_logs(const LogTable& table, std::span<const EventLog> logs) {
  BlockBatch batch{.logs = logs};
  if (logs.empty()) return batch;
  auto& positions = batch.positions;
  positions.reserve(logs.size());
  for (const auto& log : logs) {
    const std::int64_t block = log.block_number;
    if (positions.empty() || positions.back().unit != block) {
      batch.blocks_with_rows.push_back({.block = block, .hash = std::string(log.block_hash)});
    }
    positions.insert(positions.end(), table.count_rows(log), {block, log.log_index});
  }
  auto columns = TRY(table.build_columns(logs));
  batch.rows = arrow::RecordBatch::Make(table.schema, std::ssize(positions), std::move(columns));
  return batch;
}

Result<std::unique_ptr<DatasetFetcher>> make_fetcher(RpcClient& node, const LogTable& table) {
  const Keccak keccak = TRY(Keccak::create());
  return std::make_unique<LogDataset>(node, table, keccak);
}

}  // namespace penstock::evm
