#include "trial/why.h"

#include <algorithm>
#include <functional>
#include <ranges>

#include <arrow/record_batch.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/retry.h"
#include "base/text/text.h"
#include "engine/execute/unanswered.h"
#include "trial/reads.h"
#include "trial/stored_keys.h"
#include "trial/values.h"
#include "trial/verdict.h"

namespace penstock::trial {
namespace {

// All rows of a transaction share these, or they only say where a row is.
bool is_worth_showing(const std::string& column) {
  constexpr auto kDull = std::to_array<std::string_view>(
      {"block_number", "block_hash", "block_timestamp", "transaction_hash", "transaction_index",
       "log_index", "logs_bloom", kOperationColumn});
  return !std::ranges::contains(kDull, column);
}

class Inquiry {
 public:
  Inquiry(const engine::Plan& plan, std::stop_token stop) : plan_(plan), stop_(std::move(stop)) {}

  Result<Explanation> run(const std::string& hash) && {
    std::vector<TransactionRows> found;
    for (const engine::SourceNode& source : plan_.sources) {
      auto rows =
          TRY(retry_briefly(source.label(), Log(), stop_, [&] { return read(source, hash); }));
      if (rows) found.push_back(*std::move(rows));
    }
    if (found.empty()) {
      return fail(fmt::format("no source's chain has the transaction {}", hash),
                  "it may be pending, orphaned by a reorg, on another chain, or older than the "
                  "node's index of transactions");
    }
    std::set<std::int64_t> blocks;
    for (const TransactionRows& each : found) blocks.insert(each.mined.block);
    standings_ = TRY(find_standings(plan_, bounds_, blocks, stop_));
    for (const engine::TableNode& node : plan_.tables) {
      if (TRY(during(node.table->store().attach(stop_), [&] { return node.table->label(); })))
        existing_tables_.insert(node.name);
    }
    std::string_view block_hash;
    for (const TransactionRows& each : found) {
      if (std::exchange(block_hash, each.mined.block_hash) != each.mined.block_hash)
        introduce(hash, each);
      explain(each);
    }
    return std::move(result_);
  }

 private:
  Result<std::optional<TransactionRows>> read(const engine::SourceNode& source,
                                              const std::string& hash) {
    if (!source.source->shape().has_blocks) {
      bounds_[source.name] = {};
      return std::nullopt;
    }
    const SourceBounds& bounds = bounds_[source.name] =
        TRY(source.source->locate(source.range, stop_));
    return read_transaction(plan_, source, bounds, hash, stop_);
  }

  // Its first line has the margin, and the others a wider one.
  void say(std::string_view margin, std::string_view lines) {
    std::string_view more;
    for (const std::string_view line : split(lines, '\n')) {
      result_.text +=
          fmt::format("{}{}{}\n", margin, std::exchange(more, "  "), on_one_line(trim(line)));
    }
  }

  void introduce(const std::string& hash, const TransactionRows& transaction) {
    const MinedTransaction& mined = transaction.mined;
    const bool is_final = mined.block <= bounds_.at(transaction.source->name).final_unit;
    if (!result_.text.empty()) say("", "");
    say("", fmt::format("transaction {}\nis in block {}, which is {}, and {}", hash, mined.block,
                        is_final ? "final" : "not final yet",
                        mined.has_reverted ? "it reverted"
                                           : "has " + count_of(std::ssize(mined.logs), "log")));
  }

  // It gets each key of the tables that keep no record of when their keys came and went.
  using SeeKey = std::function<void(const engine::TableNode&, const std::string&, KeyEntry&)>;

  static Result<sql::Vector> ask(const sql::Expr& call, const sql::Invocation& rows) {
    return call.kernel(rows);
  }

  // For trying a row again under other keys, which must not show a service rows that are not due.
  static Trial::Service as_answered_in(const Trace& trace) {
    return [&trace](const engine::TransformNode& node, const sql::Inputs& inputs) -> Result<Batch> {
      const Stage* stage = trace.stage_of(node.name);
      if (stage != nullptr && stage->rows.size() == inputs.at(node.inputs.front()).size())
        return stage->rows;
      return engine::unanswered(node, inputs);
    };
  }

  Trial trial_for(const TransactionRows& transaction, Trial::Remote remote, Trial::Service service,
                  const std::optional<engine::Regions>& paid, const SeeKey& see = {}) const {
    const std::string& source = transaction.source->name;
    Trial trial(plan_, std::move(remote), stop_, std::move(service));
    for (const engine::TableNode& node : plan_.tables) {
      StoredKeys keys{
          node, existing_tables_.contains(node.name), transaction.mined.block, std::nullopt, paid,
          stop_};
      if (node.history_sources.contains(source))
        keys.history = extent_of(standings_, source, bounds_.at(source));
      trial.keys_of(node.name).fetch_with([keys, see](lookup::Keys wanted) -> Result<KeyEntries> {
        KeyEntries entries = TRY(keys(wanted));
        if (!see || keys.history || !keys.node.upstream.empty()) return entries;
        for (auto& [key, entry] : entries) see(keys.node, key, entry);
        return entries;
      });
    }
    return trial;
  }

  std::vector<OtherPast> other_pasts(const TransactionRows& transaction, const Trace& trace) const {
    constexpr std::size_t kMostKeys = 16;
    const auto trace_with = [&](const SeeKey& see) -> Trace {
      return trial_for(transaction, ask, as_answered_in(trace), std::nullopt, see)
          .trace(*transaction.source, trace.input)
          .front();
    };
    std::vector<OtherPast> pasts;
    trace_with([&](const engine::TableNode& table, const std::string& key, KeyEntry& entry) {
      if (pasts.size() < kMostKeys) pasts.emplace_back(&table, key, entry.presence.is_present());
    });
    for (OtherPast& past : pasts) {
      past.trace =
          trace_with([&](const engine::TableNode& table, const std::string& key, KeyEntry& entry) {
            if (&table != past.table || key != past.key) return;
            entry.presence.since =
                past.is_listed ? lookup::Presence::kNever : lookup::Presence::kAlways;
          });
    }
    return pasts;
  }

  void explain(const TransactionRows& transaction) {
    const engine::SourceNode& source = *transaction.source;
    const std::int64_t block = transaction.mined.block;
    if (!transaction.block.rows) {
      say("", "");
      return say("", fmt::format("{} has not reached block {} yet: it waits for `confirmations`, "
                                 "and reads only through block {}",
                                 source.label(), block, bounds_.at(source.name).last_unit));
    }
    bool is_recording = false;
    Trial trial = trial_for(
        transaction,
        [&](const sql::Expr& call, const sql::Invocation& rows) {
          return is_recording ? record_read(result_.recording.reads, call, rows)
                              : call.kernel(rows);
        },
        /*service=*/{}, std::nullopt);
    if (const auto filled = trial.fill(source, transaction.block); !filled) {
      say("", "the keys of this block cannot all be found: " + filled.error().describe());
      result_.is_complete &= filled.error().retry == Retry::kNever;
    }
    is_recording = true;
    const std::vector<Trace> traces = trial.trace(source, transaction.own);

    const bool is_of_logs = source.source->shape().schema->GetFieldIndex("log_index") >= 0;
    auto next = traces.begin();
    for (const MinedTransaction::Event& log : transaction.mined.logs) {
      if (!is_of_logs) break;
      say("", "");
      if (next != traces.end() && next->input.positions.front().index == log.index) {
        explain(transaction, *next++, fmt::format("log {}", log.index));
        continue;
      }
      say("",
          fmt::format("log {} is no row of {}, which reads {}\nits address is {}, and its first "
                      "topic {}",
                      log.index, source.label(), source.source->shape().definition, log.address,
                      log.topics.empty() ? "is missing" : log.topics.front()));
    }
    for (; next != traces.end(); ++next) {
      say("", "");
      explain(transaction, *next, fmt::format("row {}", next - traces.begin() + 1));
    }
    if (traces.empty() && (!is_of_logs || transaction.mined.logs.empty())) {
      say("", "");
      say("", source.label() + " has no row for it");
    }
    if (transaction.is_narrowed)
      say("", "the node lacks traces, so rows that the SQL drops may not be shown");
    result_.recording.traces.append_range(traces);
  }

  void explain(const TransactionRows& transaction, const Trace& trace, std::string_view title) {
    const engine::SourceNode& source = *transaction.source;
    say("", fmt::format("{} of {}", title, source.label()));
    std::vector<std::string> columns = trace.input.rows->ColumnNames();
    std::erase_if(columns, std::not_fn(is_worth_showing));
    for (std::int64_t row = 0; row < trace.input.size(); ++row)
      say("  ", spelled_row(*trace.input.rows, row, columns));
    result_.text += describe(trace, "  ");
    for (const Stage& stage : trace.stages)
      result_.is_complete &= !stage.failure || stage.failure->retry == Retry::kNever;

    const auto retrace = [&](const engine::Regions& paid) -> Result<Trace> {
      Trace again = trial_for(transaction, ask, as_answered_in(trace), paid)
                        .trace(source, trace.input)
                        .front();
      for (const Stage& stage : again.stages) {
        if (stage.failure && stage.failure->retry != Retry::kNever)
          return std::unexpected(*stage.failure);
      }
      return again;
    };
    std::optional<std::vector<OtherPast>> found;
    const auto pasts = [&]() -> const std::vector<OtherPast>& {
      if (!found) found = other_pasts(transaction, trace);
      return *found;
    };
    for (const Standing& standing : standings_) {
      if (!standing.node->upstream.contains(source.name)) continue;
      const auto verdict =
          Verdict{plan_, transaction, standing, trace, retrace, pasts, stop_}.find();
      result_.is_complete &= verdict.has_value();
      say("  ", fmt::format("{} {}", standing.node->label(),
                            verdict ? *verdict : "cannot be asked: " + verdict.error().describe()));
    }
  }

  const engine::Plan& plan_;
  std::stop_token stop_;
  engine::BoundsBySource bounds_;
  std::vector<Standing> standings_;
  std::set<std::string> existing_tables_;
  Explanation result_;
};

}  // namespace

Result<Explanation> explain_transaction(const engine::Plan& plan, const std::string& hash,
                                        std::stop_token stop) {
  return Inquiry(plan, std::move(stop)).run(hash);
}

}  // namespace penstock::trial
