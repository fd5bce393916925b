#include "sources/dataset/chain_source.h"

#include <algorithm>
#include <atomic>
#include <set>
#include <thread>

#include <fmt/format.h>

#include "base/bounded_queue.h"
#include "connector/observed_source.h"
#include "evm/chain/follower.h"
#include "evm/chain/fork.h"
#include "evm/chain/headers.h"
#include "evm/datasets/trace_dataset.h"
#include "sources/dataset/table_search.h"
#include "sources/dataset/transaction_search.h"

namespace penstock::sources {
namespace {

// How far a reader may run ahead of the engine.
constexpr std::size_t kQueueBytes = std::size_t{4} << 20U;
// What a message without rows counts as, which bounds their number too.
constexpr std::size_t kMessageBytes = std::size_t{64} << 10U;

// A recent block's header, its logs, and the receipts that prove them.
constexpr double kCallsPerRecentBlock = 3;

std::vector<connector::CallTally> tallies_of(evm::EndpointPool& pool) {
  std::vector<connector::CallTally> tallies;
  std::set<std::string> origins;
  for (std::size_t i = 0; i < pool.size(); ++i) {
    // Two endpoints may differ only in their keys.
    std::string name = pool.upstream(i).request.url.origin();
    if (!origins.insert(name).second) name += fmt::format(" #{}", i + 1);
    for (const auto& [method, tally] : pool.upstream(i).traffic.by_method()) {
      tallies.push_back({pool.options().prefix, name, method, tally.calls, tally.errors,
                         tally.bytes, tally.ended});
    }
  }
  return tallies;
}

connector::Cursor to_engine(evm::ChainCursor cursor) {
  return {.through = Position::end_of(cursor.block),
          .final_through = Position::end_of(cursor.final_block),
          .anchor = std::move(cursor.hash),
          .trail = cursor.trail.text()};
}

evm::ChainCursor to_chain(const connector::Cursor& cursor) {
  return {cursor.through.unit, cursor.final_through.unit, cursor.anchor,
          evm::Trail::parse(cursor.trail)};
}

class ChainReader final : public connector::Reader {
 public:
  ChainReader(std::shared_ptr<evm::Chain> chain, evm::FollowPlan plan, std::string stream,
              std::size_t queue_bytes)
      : chain_(std::move(chain)),
        plan_(std::move(plan)),
        stream_(std::move(stream)),
        queue_(queue_bytes),
        thread_([this](std::stop_token stop) { run(stop); }) {}

  Result<std::optional<connector::Message>> next(std::stop_token stop) override {
    if (auto message = queue_.pop(stop)) return message;
    if (stop.stop_requested()) return stopped();
    TRY(outcome_);
    return std::nullopt;
  }
  bool has_next() const override { return !queue_.empty(); }

 private:
  void run(std::stop_token stop) {
    const auto handle = [&](evm::ChainEvent event) {
      return std::visit([&](auto& kind) { return forward(std::move(kind), stop); }, event);
    };
    outcome_ = evm::follow(*chain_, plan_, handle, stop);
    // A reader that was not asked to end stays, although nothing more can happen.
    if (!outcome_ || plan_.ends) queue_.close();
  }

  Result<> forward(evm::Fork fork, std::stop_token stop) {
    return push(connector::Rewind{stream_, to_engine(std::move(fork.surviving))}, 0, stop);
  }

  Result<> forward(evm::Segment segment, std::stop_token stop) {
    if (segment.rows) {
      auto resume_points = std::make_shared<std::vector<connector::Cursor>>();
      resume_points->reserve(segment.blocks_with_rows.size());
      for (auto& block : segment.blocks_with_rows) {
        resume_points->push_back(to_engine(std::move(block)));
      }
      Batch batch{stream_, std::move(segment.rows), std::move(segment.positions)};
      const std::size_t bytes = batch.bytes();
      TRY(push(connector::Rows{std::move(batch), std::move(resume_points)}, bytes, stop));
    }
    return push(
        connector::Progress{stream_, to_engine(std::move(segment.through)), segment.caught_up}, 0,
        stop);
  }

  Result<> push(connector::Message message, std::size_t row_bytes, std::stop_token stop) {
    if (!queue_.push(message, kMessageBytes + row_bytes, stop)) return stopped();
    return {};
  }

  std::shared_ptr<evm::Chain> chain_;
  evm::FollowPlan plan_;
  std::string stream_;
  BoundedQueue<connector::Message> queue_;
  Result<> outcome_;     // Written before the queue closes, and read only after.
  std::jthread thread_;  // Last, so that it ends before the rest goes.
};

class ChainSource final : public connector::ObservedSource, public connector::Source {
 public:
  ChainSource(ChainDataset dataset, std::shared_ptr<evm::Chain> chain)
      : dataset_(std::move(dataset)), chain_(std::move(chain)) {}

  const connector::SourceShape& shape() const override { return dataset_.shape; }

  Result<connector::SourceBounds> locate(const connector::ScanFilter& filter,
                                         std::stop_token stop) override {
    return chain_->with_node(stop, [&](evm::RpcClient& node) { return locate_on(node, filter); });
  }

  Result<connector::Cursor> surviving(const connector::Cursor& cursor,
                                      std::stop_token stop) override {
    return chain_->with_node(stop, [&](evm::RpcClient& node) -> Result<connector::Cursor> {
      if (cursor.anchor.empty() || chain_->is_known_to_stand(node, to_chain(cursor))) {
        return to_engine(to_chain(cursor));
      }
      const auto tips = TRY(chain_->read_fresh_tips(node));
      auto found = TRY(evm::find_surviving(*chain_, node, to_chain(cursor), tips.head));
      if (!found) return evm::node_is_behind(node, tips.head.number, cursor.through.unit);
      return to_engine(*std::move(found));
    });
  }

  std::unique_ptr<connector::Reader> read(connector::ReadRequest request) override {
    evm::FollowPlan plan{
        .table = narrowed(dataset_.table, request.wanted),
        .after = to_chain(request.after),
        .first_block = request.filter.first_unit.value_or(0),
        .ends = request.ends,
        .confirmations = request.emit.confirmations,
        .is_only_final = request.emit.is_finalized,
        .priority = request.is_background ? evm::Priority::kBackground : evm::Priority::kLive};
    // History reads on to where the sinks stand, which may be past an `end_block` that is new.
    const auto end = request.is_background ? std::nullopt : dataset_.shape.range.last_unit;
    for (const auto bound : {request.filter.last_unit, end}) {
      if (bound) plan.last_block = std::min(plan.last_block, *bound);
    }
    return std::make_unique<ChainReader>(chain_, std::move(plan), dataset_.stream,
                                         dataset_.resources.scaled(kQueueBytes));
  }

  std::optional<std::int64_t> newest_unit_seen(connector::Emit emit) const override {
    const auto due = [&](connector::Emit rule) {
      return rule.newest_due(chain_->last_head_seen(), chain_->last_final_seen());
    };
    return std::min(due(emit), due({.confirmations = chain_->options().confirmations}));
  }

  connector::SourceNews news() const override {
    connector::SourceNews news{.trouble = chain_->trouble(),
                               .head_age = chain_->head_age(),
                               .costly_units = chain_->blocks_read_singly(),
                               .calls = tallies_of(chain_->endpoints())};
    if (const auto rate = chain_->endpoints().options().calls_per_second) {
      news.time_per_costly_unit =
          kCallsPerRecentBlock * evm::RateWindow::kSpan / static_cast<double>(*rate);
    }
    return news;
  }

  std::chrono::seconds time_between(std::int64_t first, std::int64_t second) const override {
    return chain_->time_between(first, second);
  }

  Result<std::int64_t> newest_unit(std::stop_token stop) override {
    TRY(chain_->with_node(stop,
                          [&](evm::RpcClient& node) { return chain_->read_fresh_tips(node); }));
    return *newest_unit_seen({});
  }

  Result<std::optional<connector::MinedTransaction>> find_transaction(
      const std::string& hash, std::stop_token stop) override {
    return chain_->with_node(stop,
                             [&](evm::RpcClient& node) { return search_transaction(node, hash); });
  }

  std::vector<std::string> explain(const sql::Condition& wanted) const override {
    return explain_search(dataset_.table, wanted);
  }

  Result<> check(const sql::Condition& wanted, const Log& log, std::stop_token stop) override {
    const evm::Table table = narrowed(dataset_.table, wanted);
    const auto* traces = std::get_if<evm::TraceTable>(&table);
    if (traces == nullptr) return {};
    const auto check_one = [&](evm::RpcClient& node) -> Result<> {
      const std::int64_t head = TRY(chain_->read_tips(node)).head.number;
      TRY(evm::check_traces(node, *traces, head));
      const std::string gaps = evm::Accounting::of(node.endpoint().facts().chain_id.value_or(0))
                                   .gaps_from(dataset_.starts_at_latest ? head : first_block({}));
      if (traces->rows == evm::TraceTable::Rows::kMovements && !gaps.empty())
        log.warn("source '{}': an account's rows may not add up to its balance, since {}",
                 dataset_.stream, gaps);
      return {};
    };
    // Each refusal turns to the next endpoint.
    for (std::size_t left = chain_->endpoint_count();; --left) {
      auto checked = chain_->with_node(stop, check_one);
      if (checked || checked.error().kind != Error::Kind::kRefused || left <= 1) return checked;
    }
  }

  void introduce(const Batch& rows, bool is_background, sql::EvalContext& context) const override {
    evm::origin_in(context) = {dataset_.contracts.get(), &rows,
                               dataset_.shape.unit_column == "number" ? "hash" : "block_hash",
                               is_background ? evm::Priority::kBackground : evm::Priority::kLive};
  }

 private:
  std::int64_t first_block(const connector::ScanFilter& filter) const {
    return std::max(filter.first_unit.value_or(0), dataset_.shape.range.first_unit.value_or(0));
  }

  Result<connector::SourceBounds> locate_on(evm::RpcClient& node,
                                            const connector::ScanFilter& filter) {
    // The first answer fixes where `latest` begins and where a job ends.
    const auto tips = TRY(is_located_ ? chain_->read_tips(node) : chain_->read_fresh_tips(node));
    const std::int64_t newest =
        std::max<std::int64_t>(tips.head.number - chain_->options().confirmations, -1);
    evm::ChainCursor start{.block = first_block(filter) - 1};
    if (dataset_.starts_at_latest && newest > start.block) {
      // With the hash, the first block read can be checked against this one.
      evm::BlockHeader header = tips.head;
      if (newest < header.number) {
        auto confirmed = TRY(evm::fetch_header(node, newest));
        if (!confirmed) return evm::node_is_behind(node, tips.head.number, newest);
        header = *std::move(confirmed);
      }
      chain_->ancestry().remember(header);
      start = {.block = newest, .hash = header.hash};
    }
    start.final_block = std::min(tips.final_block, start.block);
    connector::SourceBounds bounds{to_engine(std::move(start)), newest, dataset_.starts_at_latest,
                                   std::min(tips.final_block, newest)};
    bounds.start.identity = fmt::format("chain {}", node.endpoint().facts().chain_id.value_or(0));
    is_located_ = true;
    return bounds;
  }

  ChainDataset dataset_;
  std::shared_ptr<evm::Chain> chain_;
  std::atomic<bool> is_located_ = false;
};

}  // namespace

std::unique_ptr<connector::Source> make_chain_source(ChainDataset dataset,
                                                     std::shared_ptr<evm::Chain> chain) {
  return std::make_unique<ChainSource>(std::move(dataset), std::move(chain));
}

}  // namespace penstock::sources
