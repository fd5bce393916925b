#include "engine/dispatch.h"

#include <algorithm>
#include <map>
#include <utility>

#include <fmt/format.h>

#include "base/retry.h"
#include "engine/board.h"
#include "engine/demand.h"
#include "lookup/check_function.h"

namespace penstock::engine {
namespace {

// What the parts of a load that stand at one cursor need done.
struct Needs {
  std::set<std::string> outputs;  // The nodes whose rows they take.
  std::set<std::string_view> transforms;
  std::map<std::string_view, Population*> tables;
  std::map<std::string_view, lookup::DynamicTable*> replayed;  // Deduplicating, and further on.
};

Needs needs_at(const Dispatch& step, const Cursor& from) {
  Needs needs;
  std::set<std::string_view> checked;
  const auto serve = [&](const auto& node) {
    needs.transforms.insert_range(node.upstream);
    checked.insert_range(node.checked);
  };
  for (const Destination& destination : step.load.destinations) {
    const auto is_here = [&](const auto& writer) { return same_place(writer.cursor, from); };
    if (std::ranges::none_of(destination.writers, is_here)) continue;
    serve(*destination.node);
    needs.outputs.insert(destination.node->from);
  }
  for (Population* population : step.load.populations) {
    if (!same_place(population->cursor(), from)) continue;
    serve(population->node());
    needs.outputs.insert(population->node().name);
    needs.tables.emplace(population->node().name, population);
  }
  for (const TableNode& node : step.plan.tables) {
    if (checked.contains(node.name) && !needs.tables.contains(node.name) &&
        node.upstream.contains(step.source.name) &&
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
// a table outgrew the coverage.
Result<std::optional<sql::Inputs>> transform(const Dispatch& step, const Cursor& from,
                                             const std::optional<Rows>& rows, const Cursor& to,
                                             const Coverage& coverage) {
  const Needs needs = needs_at(step, from);
  sql::EvalContext context(step.stop);
  lookup::moment_of(context) = step.as_of;
  coverage.limit_checks(context);
  sql::Inputs outputs;
  bool is_outgrown = false;
  const std::string& stream = step.source.name;
  if (rows) outputs.emplace(stream, rows->batch);
  if (rows && step.source.filter) {
    outputs[stream] = TRY(during(step.source.filter->run(outputs, context),
                                 [&] { return fmt::format("the filter of source '{}'", stream); }));
  }
  for (const auto& [name, query] : step.plan.transforms) {
    const auto fill = [&](Population& population) -> Result<> {
      step.load.replays.erase(name);
      if (!rows) return population.advance({}, to, step.stop);
      const Batch found = TRY(query.run(outputs, context));
      step.plan.board->gauge(name).count(found);
      const lookup::Sightings sightings(found, population.node().table->options().ignore_case);
      is_outgrown = coverage.is_outgrown_by(name, sightings.keys());
      return population.advance(sightings, to, step.stop);
    };
    const auto replay = [&](lookup::DynamicTable& table) -> Result<> {
      const Batch found = TRY(query.run(outputs, context));
      return step.load.replays[name].prepare(table, {found, table.options().ignore_case}, context);
    };
    if (needs.tables.contains(name)) {
      Population& population = *needs.tables.at(name);
      TRY(during(fill(population), [&] { return population.node().table->label(); }));
      if (is_outgrown) return std::nullopt;
    } else if (rows && needs.replayed.contains(name)) {
      lookup::DynamicTable& table = *needs.replayed.at(name);
      TRY(during(replay(table), [&] { return table.label(); }));
    } else if (rows && needs.transforms.contains(name)) {
      Batch output = TRY(
          during(query.run(outputs, context), [&] { return fmt::format("transform '{}'", name); }));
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
      [&] { return fmt::format("sink '{}'", destination.node->name); });
}

}  // namespace

sql::Condition Dispatch::demand_at(const Cursor& from) const {
  return demand_of(plan, source, needs_at(*this, from).outputs);
}

Result<bool> Dispatch::deliver(const Cursor& from, const std::optional<Rows>& rows,
                               const Progress& progress, const Coverage& coverage) const {
  // Waiting here, while a dynamic table's database is away, saves fetching the rows again.
  const auto outputs = TRY(retry(
      {}, log, stop, [&] { return transform(*this, from, rows, progress.cursor, coverage); }));
  if (!outputs) return false;
  for (const auto& [node, batch] : *outputs) plan.board->gauge(node).count(batch);
  for (Destination& destination : load.destinations) {
    std::vector<Batch> parts = TRY(share_of(destination, *outputs));
    for (std::size_t i = 0; i < destination.writers.size(); ++i) {
      auto& [outlet, cursor] = destination.writers[i];
      if (!same_place(cursor, from)) continue;
      Delivery delivery{.progress = progress};
      if (!parts.empty() && parts[i].size() > 0) {
        delivery.rows = Rows{std::move(parts[i]), rows->resume_points};
      }
      TRY(outlet->send(std::move(delivery), abort, gives_up));
      cursor = progress.cursor;
    }
  }
  return true;
}

Result<> Dispatch::rewind(const Cursor& from, const Cursor& to) const {
  log.warn("source '{}': reorganisation; going back from {} {} to {}", source.name,
           source.source->shape().unit_name, from.through.unit, to.through.unit);
  for (Destination& destination : load.destinations) {
    for (auto& [outlet, cursor] : destination.writers) {
      if (!same_place(cursor, from)) continue;
      TRY(outlet->send(Rewind{source.name, to}, abort, gives_up));
      cursor = to;
    }
    // Under a second unique index, one writer's orphans could keep out another's new rows.
    if (destination.writers.size() == 1) continue;
    for (const auto& writer : destination.writers)
      TRY(writer.outlet->wait_for_rewinds(abort, gives_up));
  }
  for (auto& [name, replay] : load.replays) replay.rewind(to.through);
  for (Population* population : load.populations) {
    if (!same_place(population->cursor(), from)) continue;
    TRY(retry(population->node().table->label(), log, stop,
              [&] { return population->rewind(to, stop); }));
  }
  return {};
}

}  // namespace penstock::engine
