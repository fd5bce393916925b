#include "engine/history/opening.h"

#include <algorithm>
#include <ranges>

#include <fmt/format.h>

#include "base/retry.h"
#include "connector/streams.h"
#include "engine/history/receipt.h"
#include "engine/history/rules.h"
#include "lookup/backfill/backfill.h"

namespace penstock::engine {
namespace {

bool may_have_rows(const CheckedSink& sink) { return !sink.survey.way_to_empty.empty(); }

std::unexpected<Error> cannot_find_rows(const CheckedSink& sink, const HistoryStyle& style,
                                        std::string_view cause) {
  const std::string_view remedy = "select the dataset's `id`, and keep checks out of the key";
  return fail(fmt::format("history could write rows of {} twice: {}, and {}", sink.survey.table,
                          cause, style.lack_of_identity),
              style.is_always_unsure ? std::string(remedy)
                                     : "to have it filled again, " + sink.survey.way_to_empty);
}

Result<HistoryStyle> style_of(const Plan& plan, const CheckedSink& sink) {
  HistoryStyle style = TRY(history_style(plan, *sink.node));
  const auto is_another = [&](const StoredSink& other) {
    return other.writes == StoredSink::Writes::kHere &&
           !std::ranges::contains(sink.own_positions(plan), &other) &&
           (other.pipeline != plan.name || other.sink != sink.node->name);
  };
  if (std::ranges::none_of(sink.survey.sinks, is_another)) return style;
  // The other sink may have written a row of its own for the same row of the source.
  for (const auto& [name, column] : sink.node->columns) {
    if (column.is_constant) style.columns.variants.push_back(name);
  }
  return style;
}

Result<> open_table(const HistoryStart& start, const TableNode& table,
                    std::span<const ActiveSink> sinks, std::stop_token stop) {
  std::map<std::string, lookup::CheckedSource> sources;
  for (const std::string& name : table.history_sources) {
    Checkpoint furthest{{name, start.origin.at(name)}};
    for (const ActiveSink& sink : sinks) keep_furthest(furthest, sink.state);
    sources[name] = {start.all_bounds.at(name).start.identity,
                     start.origin.at(name).through.unit + 1, furthest.at(name).through.unit + 1};
  }
  return table.table->backfill()->open(sources, start.clear_state, stop);
}

// Gives each writer a receipt for these tables alone. True if rows may have been written that no
// receipt accounts for.
Result<bool> renew_receipts(const std::vector<const TableNode*>& tables, const SinkNode& sink,
                            const std::string& source, bool has_rows, SinkState& state) {
  Checkpoint furthest;
  keep_furthest(furthest, state);
  std::vector<Receipt> receipts;
  bool is_unsure = false;
  for (const Checkpoint& writer : state.writers) {
    const Receipt old = tables.empty() ? Receipt() : TRY(Receipt::of(writer.at(source)));
    Receipt& receipt = receipts.emplace_back(sink.lineage, state.origin.at(source).through.unit,
                                             old.unsure_through);
    is_unsure |= old.lineage != sink.lineage || old.paid.size() != tables.size();
    for (const TableNode* table : tables) {
      const lookup::Backfill& backfill = *table->table->backfill();
      const auto paid = old.paid.find(backfill.id());
      // After a failover of the table's database, the later serials will stand for other keys.
      const bool is_known =
          paid != old.paid.end() && paid->second.serials().hull().last <= backfill.newest();
      receipt.paid[backfill.id()] = is_known ? paid->second : lookup::Region();
      is_unsure |= !is_known;
    }
  }
  is_unsure &= has_rows && !tables.empty();
  for (auto&& [writer, receipt] : std::views::zip(state.writers, receipts)) {
    if (is_unsure)
      receipt.unsure_through = std::max(receipt.unsure_through, furthest.at(source).through.unit);
    writer.at(source).history = receipt.text();
    for (const TableNode* table : tables)
      table->table->backfill()->give(source, receipt.paid.at(table->table->backfill()->id()));
  }
  return is_unsure;
}

}  // namespace

Result<> check_history(const Plan& plan, const CheckedSink& sink, bool clear_state) {
  const SinkNode& node = *sink.node;
  if (history_tables(plan, node).empty()) return {};
  const HistoryStyle style = TRY(history_style(plan, node));
  if (style.lack_of_identity.empty()) return {};
  if (style.is_always_unsure)
    return cannot_find_rows(sink, style, "they depend on keys that come and go without `backfill`");
  if (!may_have_rows(sink)) return {};
  const Checkpoint first = sink.state && !clear_state ? sink.state->writers.front() : Checkpoint();
  for (const SourceNode& source : plan.sources) {
    if (history_tables(plan, node, &source).empty()) continue;
    if (!first.contains(source.name) ||
        TRY(Receipt::of(first.at(source.name))).lineage != node.lineage)
      return cannot_find_rows(sink, style,
                              "it has rows from before `backfill` was set or the SQL was changed");
  }
  return {};
}

Result<> open_history(const HistoryStart& start, std::span<ActiveSink> sinks, const Log& log,
                      std::stop_token stop) {
  const Plan& plan = start.plan;
  for (const TableNode& table : plan.tables) {
    if (table.history_sources.empty()) continue;
    TRY(retry(table.table->label(), log, stop,
              [&] { return open_table(start, table, sinks, stop); }));
  }
  for (auto&& [sink, checked] : std::views::zip(sinks, start.checked)) {
    const SinkNode& node = *sink.node;
    const auto open = [&]() -> Result<> {
      if (!history_tables(plan, node).empty()) sink.history_style = TRY(style_of(plan, checked));
      SinkState state = sink.state;
      for (const SourceNode& source : plan.sources) {
        if (!node.upstream.contains(source.name)) continue;
        const auto tables = history_tables(plan, node, &source);
        if (TRY(renew_receipts(tables, node, source.name, may_have_rows(checked), state)) &&
            !sink.history_style->lack_of_identity.empty()) {
          return cannot_find_rows(checked, *sink.history_style,
                                  "the record of its keys' backfills has been lost");
        }
      }
      if (state != sink.state && !sink.failure) TRY(node.sink->store(state, stop));
      sink.state = std::move(state);
      return {};
    };
    TRY(retry(node.label(), log, stop, open));
  }
  return {};
}

}  // namespace penstock::engine
