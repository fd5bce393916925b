#include "evm/datasets/block_dataset.h"

#include <algorithm>
#include <deque>

#include <fmt/format.h>

#include "evm/chain/headers.h"
#include "evm/logs/range_sizer.h"
#include "evm/logs/receipts.h"

namespace penstock::evm {
namespace {

// Reads blocks by number, several requests ahead. Whatever the node does meanwhile, a stretch is
// cut where a parent link breaks, and a receipt counts only if it carries its block's hash.
class BlockDataset final : public DatasetFetcher {
 public:
  BlockDataset(RpcClient& node, BlockTable table)
      : node_(node), table_(table), parser_(table), receipts_(node) {
    // Begins with one block, so that a reader that is reopened after a fault always gets further.
    sizer_.accepted(1, 0, RangeSizer::kTargetBytes);
  }

  Result<std::optional<BlockBatch>> read_final(std::int64_t first, std::int64_t last,
                                               bool with_first_header) override {
    if (with_first_header) ahead_.clear();
    return read(first, last);
  }

  Result<std::optional<BlockBatch>> read_recent(std::int64_t first, std::int64_t last,
                                                const BlockHeader& head) override {
    // What was fetched ahead under another head may be of a fork that has lost since.
    if (head.hash != head_hash_) ahead_.clear();
    head_hash_ = head.hash;
    auto stretch = TRY(read(first, last));
    if (stretch && stretch->through.block == head.number && stretch->through.hash != head.hash) {
      return std::nullopt;
    }
    return stretch;
  }

 private:
  struct Request {
    std::int64_t first = 0;
    std::int64_t count = 0;
    bool with_receipts = false;  // Each block's call is followed by one for its receipts.
    Exchange exchange;
  };

  // The first blocks of a request, and the fault that the next one met, if any.
  struct Harvest {
    std::vector<BlockRows> blocks;
    std::optional<Fault> fault;
    std::size_t bytes = 0;
    bool lacks_block = false;  // The node has no block with the next number.
  };

  Result<std::optional<BlockBatch>> read(std::int64_t first, std::int64_t last) {
    if (!ahead_.empty() &&
        (ahead_.front().first != first || ahead_.back().first + ahead_.back().count - 1 > last)) {
      ahead_.clear();
    }
    for (;;) {
      TRY(request_ahead(first, last));
      Request request = std::move(ahead_.front());
      ahead_.pop_front();
      Harvest harvest = TRY(receive(request));
      TRY(add_missing_receipts(harvest));

      if (std::ssize(harvest.blocks) == request.count) {
        grow_after(harvest);
        TRY(request_ahead(first + request.count, last));
      } else {
        shrink_after(request, harvest);
      }
      if (!harvest.blocks.empty()) return stretch_of(harvest.blocks);
      if (harvest.lacks_block) return pass_skipped_height(first);
      if (!harvest.fault) return std::nullopt;
      auto error = node_.error_for(*harvest.fault, fmt::format("block {}", first));
      const bool can_ask_for_less = request.count > 1 || request.with_receipts;
      if (!can_ask_for_less || error.error().retry == Retry::kNever) return error;
    }
  }

  Result<std::optional<BlockBatch>> pass_skipped_height(std::int64_t number) {
    auto header = TRY(skipped_height(node_, number));
    if (!header) return std::nullopt;
    return BlockBatch{.through = {.block = number, .hash = header->hash},
                      .headers = {*std::move(header)}};
  }

  Result<> request_ahead(std::int64_t first, std::int64_t last) {
    const Load load = node_.endpoint().load();
    const bool with_receipts =
        expects_receipts_ && node_.endpoint().facts().logs.has_block_receipts;
    const auto fitting = std::max<std::int64_t>(
        1, static_cast<std::int64_t>(load.batch_calls) / (with_receipts ? 2 : 1));
    while (ahead_.size() < std::min(window_, load.requests)) {
      const std::int64_t from = ahead_.empty() ? first : ahead_.back().first + ahead_.back().count;
      if (from > last) break;
      const std::int64_t count = std::min({last - from + 1, sizer_.blocks(), fitting});
      std::vector<Call> calls;
      for (std::int64_t number = from; number < from + count; ++number) {
        calls.push_back(table_ == BlockTable::kBlocks ? header_by_number(number)
                                                      : block_with_transactions(number));
        if (with_receipts) calls.push_back(receipts_of_block(number));
      }
      const std::size_t limit = count == 1 ? kMaxBlockReplyBytes : kMaxReplyBytes;
      auto exchange = TRY(node_.start(std::move(calls), limit, Results::kRaw));
      ahead_.push_back({from, count, with_receipts, std::move(exchange)});
    }
    return {};
  }

  Result<Harvest> receive(Request& request) {
    const Reply reply = TRY(node_.finish(std::move(request.exchange)));
    Harvest harvest{.bytes = reply.bytes};
    auto& blocks = harvest.blocks;
    for (std::size_t i = 0; i < reply.answers.size(); i += request.with_receipts ? 2 : 1) {
      harvest.lacks_block = is_not_yet(reply.answers[i]);
      if (harvest.lacks_block) break;
      auto block = block_in(reply.answers[i], request.first + std::ssize(blocks));
      if (!block) {
        harvest.fault = std::move(block).error();
        break;
      }
      if (!blocks.empty() && block->header.parent_hash != blocks.back().header.hash) break;
      if (block->header.is_hollow) {
        if (blocks.empty()) TRY(report_unavailable(node_, block->header, "transactions"));
        break;
      }
      const auto* raw =
          request.with_receipts ? std::get_if<RawResult>(&reply.answers[i + 1]) : nullptr;
      // Receipts that are bad or absent are asked for again, with more care.
      if (raw != nullptr) std::ignore = parser_.add_receipts({&raw->json, 1}, *block);
      blocks.push_back(*std::move(block));
    }
    return harvest;
  }

  std::expected<BlockRows, Fault> block_in(const Answer& answer, std::int64_t number) {
    if (const auto* fault = std::get_if<Fault>(&answer)) return std::unexpected(*fault);
    const auto* raw = std::get_if<RawResult>(&answer);
    if (raw == nullptr) return std::unexpected(Fault{.message = "the answer is not a block"});
    auto block = parser_.read_block(raw->json);
    if (!block)
      return std::unexpected(Fault{.message = "the block is malformed: " + block.error()});
    if (block->header.number != number) {
      return std::unexpected(Fault{.message = "the answer is another block"});
    }
    return *std::move(block);
  }

  // Cuts the harvest before the first block whose receipts are not to be had. Fails only if that
  // leaves nothing, since a later block that fails is the first of the next read.
  Result<> add_missing_receipts(Harvest& harvest) {
    auto& blocks = harvest.blocks;
    for (auto next = blocks.begin();;) {
      next = std::ranges::find_if(next, blocks.end(), &BlockRows::awaits_receipts);
      if (next == blocks.end()) return {};
      const auto added = fetch_receipts({next, blocks.end()}, harvest.bytes);
      if (added.value_or(false)) continue;
      blocks.erase(std::ranges::find_if(blocks, &BlockRows::awaits_receipts), blocks.end());
      harvest.fault.reset();
      harvest.lacks_block = false;
      if (added || (!blocks.empty() && added.error().retry != Retry::kStopped)) return {};
      return std::unexpected(added.error());
    }
  }

  // Completes the first few of `blocks` that await receipts. False if the node lacks them.
  Result<bool> fetch_receipts(std::span<BlockRows> blocks, std::size_t& bytes) {
    std::vector<BlockRows*> waiting;
    std::vector<BlockHeader> headers;
    for (BlockRows& block : blocks) {
      if (waiting.size() >= receipts_.blocks_at_once()) break;
      if (!block.awaits_receipts()) continue;
      waiting.push_back(&block);
      headers.push_back(block.header);
    }
    const auto fetched = TRY(receipts_.fetch(headers));
    if (!fetched) return false;
    for (const auto& body : fetched->bodies) bytes += body.size();
    for (std::size_t i = 0; i < fetched->blocks.size(); ++i) {
      std::vector<std::string_view> texts;
      for (const Receipt& receipt : fetched->blocks[i]) texts.push_back(receipt.json);
      if (const auto added = parser_.add_receipts(texts, *waiting[i]); !added) {
        return node_.error_for(Fault{.message = "a receipt is malformed: " + added.error()},
                               fmt::format("the receipts of block {}", headers[i].number));
      }
      if (waiting[i]->awaits_receipts()) return false;
    }
    return true;
  }

  void grow_after(const Harvest& harvest) {
    const auto& blocks = harvest.blocks;
    sizer_.accepted(std::ssize(blocks), 0, harvest.bytes);
    window_ = std::min(window_ + 1, node_.endpoint().load().requests);
    const auto busy = std::ranges::count_if(
        blocks, [](const BlockRows& block) { return !block.header.transactions.empty(); });
    expects_receipts_ = table_ == BlockTable::kTransactions && 2 * busy > std::ssize(blocks);
  }

  void shrink_after(const Request& request, const Harvest& harvest) {
    ahead_.clear();
    window_ = 1;
    if (harvest.fault) {
      sizer_.failed(request.count, std::nullopt);
      // An error that names no limit has most likely nothing to do with size.
      if (harvest.fault->kind != Fault::Kind::kTooWide) sizer_.obstacle_passed();
      if (request.count == 1) expects_receipts_ = false;
    } else {
      // What lay beyond the cut was paid for in vain.
      sizer_.accepted(std::max<std::int64_t>(std::ssize(harvest.blocks), 1), 0,
                      RangeSizer::kTargetBytes);
    }
  }

  Result<BlockBatch> stretch_of(std::span<BlockRows> blocks) const {
    BlockBatch stretch;
    for (BlockRows& block : blocks) {
      stretch.through = {.block = block.header.number, .hash = block.header.hash};
      if (!block.rows.empty()) stretch.blocks_with_rows.push_back(stretch.through);
      for (std::int64_t i = 0; i < std::ssize(block.rows); ++i) {
        stretch.positions.push_back({block.header.number, i});
      }
      stretch.headers.push_back(std::move(block.header));
    }
    if (!stretch.positions.empty()) stretch.rows = TRY(build_rows(table_, blocks));
    return stretch;
  }

  RpcClient& node_;
  BlockTable table_;
  BlockParser parser_;
  ReceiptFetcher receipts_;
  RangeSizer sizer_;
  std::deque<Request> ahead_;
  std::size_t window_ = 1;  // Grows with each success, so that a bad guess is not made many times.
  // Receipts share their blocks' request while most blocks have some. Otherwise they are asked for
  // afterwards, so that an empty block costs one call.
  bool expects_receipts_ = false;
  std::string head_hash_;
};

}  // namespace

Result<std::unique_ptr<DatasetFetcher>> make_fetcher(RpcClient& node, BlockTable table) {
  return std::make_unique<BlockDataset>(node, table);
}

}  // namespace penstock::evm
