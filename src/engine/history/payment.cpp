#include "engine/history/payment.h"

#include <algorithm>
#include <future>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "engine/history/difference.h"
#include "lookup/backfill/coverage.h"
#include "lookup/check_function.h"
#include "lookup/join.h"
#include "sql/analyze/calls.h"

namespace penstock::engine {
namespace {

using lookup::Interval;
using lookup::Intervals;

Regions within(Regions regions, const Intervals& blocks) {
  for (lookup::Region& region : regions | std::views::values) region = region.with_blocks(blocks);
  return regions;
}

// Runs the sinks' transforms over a payment's rows.
class Judge {
 public:
  Judge(const Track& track, const Payment& payment, std::stop_token stop)
      : track_(track), payment_(payment), stop_(std::move(stop)) {}

  // In the plan's order, as the live stream takes them.
  Result<> lock_tables() {
    for (const TableNode& node : track_.plan.tables) {
      if (!node.history_sources.contains(track_.source.name)) continue;
      tables_.emplace_back(node.table.get(),
                           TRY(lookup::Coverage::of(*node.table, track_.source.name, stop_)));
    }
    return {};
  }

  // The writer's share, if the keys count within these regions.
  Result<Batch> rows_for(const Recipient& recipient, const Regions& regions) {
    const SinkNode& sink = recipient.sink->node();
    std::string name = sink.name + Receipt{.paid = regions}.text();
    if (!shares_.contains(name)) {
      const Batch rows = TRY(run(sink, regions, recipient.receipt.origin));
      shares_[name] = TRY(recipient.sink->opened().routing.split(rows));
    }
    return shares_.at(name)[recipient.writer];
  }

 private:
  Result<Batch> run(const SinkNode& sink, const Regions& regions, std::int64_t origin) {
    const SourceNode& source = track_.source;
    std::set<Position> hits;
    sql::EvalContext& context = context_;
    lookup::forget_joined_rows(context);
    lookup::moment_of(context) = payment_.as_of;
    // Or a hit would depend on the order of a condition's terms.
    sql::skips_no_calls(context) = payment_.rows->positions.front().unit <= origin;
    for (auto& [table, coverage] : tables_) {
      const auto region = regions.find(table->backfill()->id());
      if (region != regions.end())
        lookup::view_in(context, *table) = coverage.view_of(region->second, hits);
    }
    source.source->introduce(*payment_.rows, /*is_background=*/true, context);
    sql::Inputs outputs{{source.name, *payment_.rows}};
    if (source.filter) {
      outputs[source.name] = TRY(during(source.filter->run(outputs, context),
                                        [&] { return "the filter of " + source.label(); }));
    }
    for (const TransformNode& node : track_.plan.transforms) {
      if (!sink.upstream.contains(node.name)) continue;
      Batch output =
          TRY(during(node.transform->run(outputs, context), [&] { return node.label(); }));
      if (output.size() > 0 || node.name == sink.from)
        outputs.emplace(node.name, std::move(output));
    }

    // Before the pipeline's first block, a row is there only for the sake of a key.
    Batch& rows = outputs.at(sink.from);
    rows.stream = source.name;
    std::vector<std::int32_t> kept;
    for (std::int32_t row = 0; row < rows.size(); ++row) {
      if (rows.positions[row].unit > origin || hits.contains(rows.positions[row]))
        kept.push_back(row);
    }
    if (std::ssize(kept) == rows.size()) return rows;
    return kept.empty() ? rows.slice(0, 0) : rows.take(kept);
  }

  const Track& track_;
  const Payment& payment_;
  std::stop_token stop_;
  std::vector<std::pair<const lookup::DynamicTable*, lookup::Coverage>> tables_;
  // One for all runs, so that only the regions differ between them, whatever a user edits.
  sql::EvalContext context_{stop_};
  std::map<std::string, std::vector<Batch>> shares_;
};

// Empty if the recipient has it all. `then` is how it stood before the rows were read.
Result<std::optional<Amendment>> amendment_for(const Track& track, const Payment& payment,
                                               Judge& judge, const Recipient& then) {
  const Recipient now = TRY(track.recipient(then.sink, then.writer));
  const bool is_on_fork = payment.fork && same_place(*payment.fork, then.cursor) &&
                          now.stats.rewinds == then.stats.rewinds;
  const Interval reach{0, (is_on_fork ? then.cursor.through : then.cursor.final_through).unit};
  const lookup::Region read = payment.region.with_blocks(reach) - track.paid_to(now);
  const lookup::Region gain = read | (payment.free - track.paid_to(now));
  if (gain.empty()) return std::nullopt;

  const std::int64_t id = track.backfill().id();
  const Intervals blocks = read.blocks();
  const Regions before = within(now.receipt.paid, blocks);
  if (before.at(id).serials().hull().last > payment.newest.value_or(Interval::kEndless))
    return Amendment::empty();
  std::optional<Difference> change;
  if (payment.rows && !read.empty()) {
    Regions after = before;
    after[id] = after[id] | read;
    const HistoryStyle& style = track.style_of(now);
    const Batch old_rows = TRY(judge.rows_for(now, before));
    const Batch new_rows = TRY(judge.rows_for(now, after));
    Position unsure;
    if (style.reads_rows)
      unsure = Position::end_of(style.is_always_unsure ? reach.last : now.receipt.unsure_through);
    change = TRY(during(difference(old_rows, new_rows, style, unsure),
                        [&] { return now.sink->node().label(); }));
  }
  track.backfill().give(track.source.name, gain);

  const auto rewinds = is_on_fork ? std::optional(then.stats.rewinds) : std::nullopt;
  return Amendment{
      [=, stream = track.source.name](const WriterStats& stats) -> std::optional<Commit> {
        Commit commit{.previous = stats.checkpoint, .checkpoint = stats.checkpoint};
        Cursor& cursor = commit.checkpoint.at(stream);
        auto receipt = Receipt::of(cursor);
        if (!receipt || within(receipt->paid, blocks) != before ||
            stats.rewinds != rewinds.value_or(stats.rewinds)) {
          return std::nullopt;
        }
        receipt->paid[id] = receipt->paid[id] | gain;
        cursor.history = receipt->text();
        if (change && change->added.size() > 0) commit.batches = {change->added};
        if (change) commit.revision = change->revision;
        return commit;
      }};
}

}  // namespace

Result<bool> pay(const Track& track, const Payment& payment, std::vector<Recipient>& recipients,
                 std::stop_token stop) {
  std::vector<std::optional<Amendment>> amendments;
  {
    Judge judge(track, payment, stop);
    TRY(judge.lock_tables());
    for (const Recipient& each : recipients)
      amendments.push_back(TRY(amendment_for(track, payment, judge, each)));
  }
  std::vector<Amendment::Outcome> outcomes(recipients.size());
  for (auto&& [each, amendment, outcome] : std::views::zip(recipients, amendments, outcomes)) {
    if (amendment) outcome = each.queue().amend(*std::move(amendment), stop);
  }

  std::vector<Recipient> remaining;
  std::optional<Error> rejection;
  bool has_paid = false;
  for (auto&& [each, outcome] : std::views::zip(recipients, outcomes)) {
    if (outcome.future.valid()) {
      const Result<bool> committed = each.queue().wait_for(outcome, stop);
      if (!committed) rejection = committed.error();
      if (committed == false) continue;
      has_paid |= committed.has_value();
    }
    remaining.push_back(std::move(each));
  }
  recipients = std::move(remaining);
  if (stop.stop_requested()) return stopped();
  if (rejection) return std::unexpected(*std::move(rejection));
  return has_paid;
}

}  // namespace penstock::engine
