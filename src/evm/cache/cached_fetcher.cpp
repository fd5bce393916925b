#include "evm/cache/cached_fetcher.h"

#include <algorithm>
#include <utility>

#include <arrow/type.h>
#include <fmt/format.h>

#include "evm/cache/entry_finder.h"
#include "evm/cache/packed_logs.h"
#include "evm/cache/recorder.h"
#include "evm/datasets/balance_dataset.h"
#include "evm/datasets/block_dataset.h"
#include "evm/datasets/log_dataset.h"
#include "evm/datasets/trace_dataset.h"

namespace penstock::evm {
namespace {

// Pieces of so few blocks were read at the head, and are given out together up to this size.
constexpr std::int64_t kBlocksOfShortPiece = 4;
constexpr std::size_t kMostJoinedBytes = std::size_t{1} << 20U;
constexpr std::size_t kTextPerPackedByte = 3;  // Usually.

// How a table is kept.
struct Keeping {
  std::vector<std::string> kinds;  // Its own, and then others that have all of its rows.
  Scope scope;
  const LogTable* logs = nullptr;         // If as logs,
  std::shared_ptr<arrow::Schema> schema;  // or else as rows.
};

Keeping keeping_of(const LogTable& table) {
  Keeping keeping{.scope = Scope::of(table), .logs = &table};
  for (const std::string_view name : {table.name, raw_logs_table().name}) {
    if (std::ranges::contains(keeping.kinds, fmt::format("{}+receipts", name))) continue;
    if (!table.from_receipts) keeping.kinds.emplace_back(name);
    keeping.kinds.push_back(fmt::format("{}+receipts", name));
  }
  return keeping;
}

Keeping keeping_of(BlockTable table) {
  return {.kinds = {table == BlockTable::kBlocks ? "blocks" : "transactions"},
          .scope = Scope::everything(),
          .schema = schema_of(table)};
}

Keeping keeping_of(const TraceTable& table) {
  return {.kinds = {table.rows == TraceTable::Rows::kFrames ? "traces" : "native_transfers"},
          .scope = Scope::of(table),
          .schema = schema_of(table)};
}

class CachedFetcher final : public DatasetFetcher {
 public:
  CachedFetcher(RpcClient& node, ChainCache& cache, Keeping keeping,
                std::unique_ptr<DatasetFetcher> fetcher)
      : node_(node),
        cache_(cache),
        logs_(keeping.logs),
        schema_(std::move(keeping.schema)),
        fetcher_(std::move(fetcher)) {
    const Endpoint::Facts facts = node.endpoint().facts();
    times_caught_ = facts.record.times_caught();
    // Where no row is wanted, the node is asked for none.
    if (keeping.scope.terms.empty() || !cache.is_on()) return;
    std::vector<std::filesystem::path> sections;
    sections.reserve(keeping.kinds.size());
    for (const std::string& kind : keeping.kinds)
      sections.emplace_back(fmt::format("{}/{}", facts.chain_id.value_or(0), kind));
    std::string scope = keeping.scope.pack();
    const CacheKey key{.section = sections.front(),
                       .subject = cache_digest(scope),
                       .endpoint = cache_digest(node.endpoint().url())};
    finder_.emplace(cache, node, std::move(sections), std::move(keeping.scope), key.subject);
    if (cache.is_writable()) recorder_.emplace(cache, key, std::move(scope));
  }

  Result<std::optional<BlockBatch>> read_final(std::int64_t first, std::int64_t last,
                                               bool with_first_header) override {
    begin_read(first);
    if (with_first_header || first != next_block_ || (hit_ && hit_->headers.back().number > last))
      hit_.reset();
    while (finder_) {
      if (!hit_) {
        hit_ = TRY(finder_->find({first, last}, with_first_header));
        next_block_ = first;
        next_piece_ = 0;
      }
      if (!hit_) break;
      if (auto batch = next_of_hit()) return *std::move(batch);
      finder_->reject(std::exchange(hit_, std::nullopt)->key);
    }
    if (finder_) last = finder_->end_of_gap({first, last});
    return noted(first, fetcher_->read_final(first, last, with_first_header), /*is_history=*/true);
  }

  // These blocks are always the node's to prove, since most entries were only sampled.
  Result<std::optional<BlockBatch>> read_recent(std::int64_t first, std::int64_t last,
                                                const BlockHeader& head) override {
    begin_read(first);
    hit_.reset();
    return noted(first, fetcher_->read_recent(first, last, head), /*is_history=*/false);
  }

  Result<> expect(std::span<const BlockHeader> announced) override {
    return fetcher_->expect(announced);
  }

  void confirm() override {
    const auto read = std::exchange(unconfirmed_, std::nullopt);
    if (!read) return;
    recorder_->add(read->first, {read->through.block, read->through.hash, content_},
                   read->is_history);
  }

  void rest() override {
    if (recorder_) recorder_->rest();
  }

 private:
  struct Read {
    std::int64_t first = 0;
    ChainCursor through;
    bool is_history = false;
  };

  void begin_read(std::int64_t first) {
    unconfirmed_.reset();
    if (recorder_) recorder_->go_back_to(first);
  }

  Result<std::optional<BlockBatch>> noted(std::int64_t first,
                                          Result<std::optional<BlockBatch>> outcome,
                                          bool is_history) {
    const int times_caught = node_.endpoint().facts().record.times_caught();
    if (std::exchange(times_caught_, times_caught) < times_caught)
      cache_.forget(node_.endpoint().url());
    if (!recorder_ || times_caught > 0 || !outcome || !*outcome) return outcome;
    const BlockBatch& batch = **outcome;
    if (logs_ != nullptr) pack_logs(batch.logs, content_);
    if (logs_ != nullptr || pack_rows(batch, content_))
      unconfirmed_ = {first, batch.through, is_history};
    return outcome;
  }

  Result<BlockBatch> rows_in(std::string_view content, BlockSpan blocks) {
    if (logs_ == nullptr) return unpack_rows(content, schema_, blocks);
    std::pmr::monotonic_buffer_resource text(kTextPerPackedByte * content.size() + 1);
    std::vector<EventLog> logs = TRY(unpack_logs(content, text));
    std::erase_if(logs, [&](const EventLog& log) {
      const auto allows = [&](const LogFilter& filter) { return filter.allows(log); };
      return !blocks.holds(log.block_number) || std::ranges::none_of(logs_->filters, allows) ||
             !logs_->has_row(log);
    });
    BlockBatch batch = TRY(batch_of_logs(*logs_, logs));
    batch.logs = {};
    return batch;
  }

  // Batches end where they did before, so a table that the pipeline fills grows in the same steps,
  // and the readers after it ask for the same scopes.
  Result<BlockBatch> next_of_hit() {
    const std::vector<Piece>& pieces = hit_->pieces;
    const BlockHeader& end = hit_->headers.back();
    std::string_view content = pieces[next_piece_].content;
    std::string joined;
    for (; next_piece_ + 1 < pieces.size(); ++next_piece_) {
      const Piece& next = pieces[next_piece_ + 1];
      if (next.last_block - pieces[next_piece_].last_block > kBlocksOfShortPiece) break;
      if (next.content.empty()) continue;
      if (logs_ == nullptr || content.size() + next.content.size() > kMostJoinedBytes) break;
      if (joined.empty()) joined = content;
      content = joined += next.content;
    }
    const Piece& piece = pieces[next_piece_++];
    const bool is_last = next_piece_ == pieces.size();
    BlockBatch batch =
        TRY(rows_in(content, {next_block_, is_last ? end.number : piece.last_block}));
    batch.through = is_last ? ChainCursor{.block = end.number, .hash = end.hash}
                            : ChainCursor{.block = piece.last_block, .hash = piece.last_hash};
    if (const BlockHeader& start = hit_->headers.front();
        start.number == next_block_ && start.number < end.number) {
      batch.headers.push_back(start);
    }
    batch.headers.push_back(end);
    next_block_ = batch.through.block + 1;
    if (is_last) hit_.reset();
    return batch;
  }

  RpcClient& node_;
  ChainCache& cache_;
  const LogTable* logs_;
  std::shared_ptr<arrow::Schema> schema_;
  std::unique_ptr<DatasetFetcher> fetcher_;
  int times_caught_ = 0;
  std::optional<EntryFinder> finder_;
  std::optional<CacheHit> hit_;  // While it has more to give,
  std::int64_t next_block_ = 0;  // from here.
  std::size_t next_piece_ = 0;
  std::optional<Read> unconfirmed_;
  std::string content_;  // Of that read.
  std::optional<Recorder> recorder_;
};

template <class Kind>
Result<std::unique_ptr<DatasetFetcher>> over_cache(RpcClient& node, const Kind& table,
                                                   ChainCache* cache) {
  auto fetcher = TRY(make_fetcher(node, table));
  if (cache == nullptr) return fetcher;
  return std::make_unique<CachedFetcher>(node, *cache, keeping_of(table), std::move(fetcher));
}

// Its logs and its calls are kept apart.
Result<std::unique_ptr<DatasetFetcher>> over_cache(RpcClient& node, const BalanceTable& table,
                                                   ChainCache* cache) {
  return make_fetcher(node, table, TRY(over_cache(node, table.logs, cache)), cache);
}

}  // namespace

Result<std::unique_ptr<DatasetFetcher>> make_cached_fetcher(RpcClient& node, const Table& table,
                                                            ChainCache* cache) {
  return std::visit([&](const auto& kind) { return over_cache(node, kind, cache); }, table);
}

}  // namespace penstock::evm
