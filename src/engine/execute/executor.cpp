#include "engine/execute/executor.h"

#include <algorithm>
#include <map>
#include <utility>

#include <fmt/format.h>

#include "base/retry.h"
#include "engine/monitor/run_stats.h"
#include "engine/plan/pushdown.h"
#include "lookup/check_function.h"

namespace penstock::engine {
namespace {

// What the subscribers that stand at one cursor need done.
struct Needs {
  std::set<std::string> outputs;  // The nodes whose rows they take.
  std::set<std::string_view> transforms;
  std::map<std::string_view, TableFiller*> tables;
  std::map<std::string_view, lookup::DynamicTable*> replayed;  // Deduplicating, and further on.
};

Needs needs_at(const Executor& executor, const Cursor& from) {
  Needs needs;
  std::set<std::string_view> checked;
  const auto serve = [&](const auto& node) {
    needs.transforms.insert_range(node.upstream);
    checked.insert_range(node.checked);
  };
  for (const Destination& destination : executor.subscribers.destinations) {
    if (!destination.stands_at(from)) continue;
    serve(*destination.node);
    needs.outputs.insert(destination.node->from);
  }
  for (TableFiller* filler : executor.subscribers.fillers) {
    if (!same_place(filler->cursor(), from)) continue;
    serve(filler->node());
    needs.outputs.insert(filler->node().name);
    needs.tables.emplace(filler->node().name, filler);
  }
  for (const TableNode& node : executor.plan.tables) {
    if (checked.contains(node.name) && !needs.tables.contains(node.name) &&
        node.upstream.contains(executor.source.name) &&
        node.table->options().visible_from == lookup::VisibleFrom::kNextRow) {
      needs.transforms.insert_range(node.upstream);
      needs.outputs.insert(node.name);
      needs.replayed.emplace(node.name, node.table.get());
    }
  }
  return needs;
}

// One attempt at running the queries that are needed at `from`. Each table gets its keys as soon as
// its query has run, so that the later ones see them; a second attempt finds it moved on. Empty if
// a table outgrew the pushed filter.
Result<std::optional<sql::Inputs>> transform(const Executor& executor, const Cursor& from,
                                             const std::optional<Rows>& rows, const Cursor& to,
                                             const PushedFilter& pushed) {
  const Needs needs = needs_at(executor, from);
  sql::EvalContext context(executor.stop);
  lookup::moment_of(context) = executor.as_of;
  pushed.limit_checks(context);
  sql::Inputs outputs;
  bool is_outgrown = false;
  const std::string& stream = executor.source.name;
  executor.step = {stream, from};
  if (rows) outputs.emplace(stream, rows->batch);
  if (rows && executor.source.filter) {
    outputs[stream] = TRY(during(executor.source.filter->run(outputs, context),
                                 [&] { return fmt::format("the filter of source '{}'", stream); }));
  }
  for (const TransformNode& node : executor.plan.transforms) {
    const std::string& name = node.name;
    executor.step.node = name;
    const auto fill = [&](TableFiller& filler) -> Result<> {
      executor.subscribers.replays.erase(name);
      if (!rows) return filler.advance({}, to, executor.stop);
      const Batch found = TRY(node.transform->run(outputs, context));
      executor.plan.run_stats->row_counter(name).count(found);
      const lookup::FoundKeys found_keys(found, filler.node().table->options().ignore_case);
      is_outgrown = pushed.is_outgrown_by(name, found_keys.keys());
      return filler.advance(found_keys, to, executor.stop);
    };
    const auto replay = [&](lookup::DynamicTable& table) -> Result<> {
      const Batch found = TRY(node.transform->run(outputs, context));
      return executor.subscribers.replays[name].prepare(table, {found, table.options().ignore_case},
                                                        context);
    };
    if (needs.tables.contains(name)) {
      TableFiller& filler = *needs.tables.at(name);
      TRY(during(fill(filler), [&] { return filler.node().table->label(); }));
      if (is_outgrown) return std::nullopt;
    } else if (rows && needs.replayed.contains(name)) {
      lookup::DynamicTable& table = *needs.replayed.at(name);
      TRY(during(replay(table), [&] { return table.label(); }));
    } else if (rows && needs.transforms.contains(name)) {
      Batch output = TRY(during(node.transform->run(outputs, context),
                                [&] { return fmt::format("transform '{}'", name); }));
      if (output.size() > 0) outputs.emplace(name, std::move(output));
    }
  }
  return outputs;
}

Result<std::vector<Batch>> share_of(const Destination& destination, const sql::Inputs& outputs) {
  const auto output = outputs.find(destination.node->from);
  if (output == outputs.end()) return {};
  const Batch& batch = output->second;
  const std::int64_t early = batch.count_through(destination.origin);
  return during(
      destination.routing.split(early == 0 ? batch : batch.slice(early, batch.size() - early)),
      [&] { return destination.node->label(); });
}

Result<> deliver_to(Destination& destination, const Executor& executor, const Cursor& from,
                    const Delivery& whole, const sql::Inputs& outputs) {
  std::vector<Batch> parts = TRY(share_of(destination, outputs));
  for (std::size_t i = 0; i < destination.writers.size(); ++i) {
    auto& [queue, cursor] = destination.writers[i];
    if (!same_place(cursor, from)) continue;
    Delivery delivery{.progress = whole.progress};
    if (!parts.empty() && parts[i].size() > 0) {
      delivery.rows = Rows{std::move(parts[i]), whole.rows->resume_points};
    }
    TRY(queue->send(std::move(delivery), executor.abort, executor.gives_up));
    cursor = whole.progress.cursor;
  }
  return {};
}

Result<> rewind_in(Destination& destination, const Executor& executor, const Cursor& from,
                   const Cursor& to) {
  for (auto& [queue, cursor] : destination.writers) {
    if (!same_place(cursor, from)) continue;
    TRY(queue->send(Rewind{executor.source.name, to}, executor.abort, executor.gives_up));
    cursor = to;
  }
  // So that these orphans too are gone before the new fork's rows come.
  TRY(retry({}, executor.log, executor.stop, [&] {
    return destination.set->review_cleared_blocks(executor.source, executor.stop);
  }));
  // Under a second unique index, one writer's orphans could keep out another's new rows.
  if (destination.writers.size() == 1) return {};
  for (const auto& writer : destination.writers)
    TRY(writer.queue->wait_for_rewinds(executor.abort, executor.gives_up));
  return {};
}

// The others go on without a sink that takes no more.
void set_aside_unless(Result<> sent, Destination& destination) {
  destination.is_set_aside = !sent;
  if (sent || sent.error().retry == Retry::kStopped) return;
  destination.set->fail(std::move(sent).error());
}

}  // namespace

bool Executor::serves(const Cursor& from) const {
  const auto has_sink = [&](const Destination& each) { return each.stands_at(from); };
  const auto has_table = [&](const TableFiller* each) { return same_place(each->cursor(), from); };
  return std::ranges::any_of(subscribers.destinations, has_sink) ||
         std::ranges::any_of(subscribers.fillers, has_table);
}

sql::Condition Executor::required_at(const Cursor& from) const {
  return required_rows(plan, source, needs_at(*this, from).outputs);
}

Result<bool> Executor::deliver(const Cursor& from, const std::optional<Rows>& rows,
                               const Progress& progress, const PushedFilter& pushed) const {
  // Waiting here, while a dynamic table's database is away, saves fetching the rows again.
  const auto outputs = TRY(
      retry({}, log, stop, [&] { return transform(*this, from, rows, progress.cursor, pushed); }));
  if (!outputs) return false;
  for (const auto& [node, batch] : *outputs) plan.run_stats->row_counter(node).count(batch);
  step.node = source.name;
  const Delivery whole{rows, progress};
  for (Destination& destination : subscribers.destinations) {
    if (!destination.stands_at(from)) continue;
    set_aside_unless(deliver_to(destination, *this, from, whole, *outputs), destination);
  }
  return true;
}

Result<> Executor::rewind(const Cursor& from, const Cursor& to) const {
  log.warn("source '{}': reorganisation; going back from {} {} to {}", source.name,
           source.source->shape().unit_name, from.through.unit, to.through.unit);
  for (Destination& destination : subscribers.destinations) {
    if (!destination.stands_at(from)) continue;
    set_aside_unless(rewind_in(destination, *this, from, to), destination);
  }
  for (auto& [name, replay] : subscribers.replays) replay.rewind(to.through);
  for (TableFiller* filler : subscribers.fillers) {
    if (!same_place(filler->cursor(), from)) continue;
    step = {filler->node().name, from};
    TRY(retry(filler->node().table->label(), log, stop, [&] { return filler->rewind(to, stop); }));
  }
  return {};
}

}  // namespace penstock::engine
