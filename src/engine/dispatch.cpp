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

Needs needs_at(const Dispatch& dispatch, const Cursor& from) {
  Needs needs;
  std::set<std::string_view> checked;
  const auto serve = [&](const auto& node) {
    needs.transforms.insert_range(node.upstream);
    checked.insert_range(node.checked);
  };
  for (const Destination& destination : dispatch.load.destinations) {
    if (!destination.stands_at(from)) continue;
    serve(*destination.node);
    needs.outputs.insert(destination.node->from);
  }
  for (Population* population : dispatch.load.populations) {
    if (!same_place(population->cursor(), from)) continue;
    serve(population->node());
    needs.outputs.insert(population->node().name);
    needs.tables.emplace(population->node().name, population);
  }
  for (const TableNode& node : dispatch.plan.tables) {
    if (checked.contains(node.name) && !needs.tables.contains(node.name) &&
        node.upstream.contains(dispatch.source.name) &&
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
Result<std::optional<sql::Inputs>> transform(const Dispatch& dispatch, const Cursor& from,
                                             const std::optional<Rows>& rows, const Cursor& to,
                                             const Coverage& coverage) {
  const Needs needs = needs_at(dispatch, from);
  sql::EvalContext context(dispatch.stop);
  lookup::moment_of(context) = dispatch.as_of;
  coverage.limit_checks(context);
  sql::Inputs outputs;
  bool is_outgrown = false;
  const std::string& stream = dispatch.source.name;
  dispatch.step = {stream, from};
  if (rows) outputs.emplace(stream, rows->batch);
  if (rows && dispatch.source.filter) {
    outputs[stream] = TRY(during(dispatch.source.filter->run(outputs, context),
                                 [&] { return fmt::format("the filter of source '{}'", stream); }));
  }
  for (const auto& [name, query] : dispatch.plan.transforms) {
    dispatch.step.node = name;
    const auto fill = [&](Population& population) -> Result<> {
      dispatch.load.replays.erase(name);
      if (!rows) return population.advance({}, to, dispatch.stop);
      const Batch found = TRY(query.run(outputs, context));
      dispatch.plan.board->gauge(name).count(found);
      const lookup::Sightings sightings(found, population.node().table->options().ignore_case);
      is_outgrown = coverage.is_outgrown_by(name, sightings.keys());
      return population.advance(sightings, to, dispatch.stop);
    };
    const auto replay = [&](lookup::DynamicTable& table) -> Result<> {
      const Batch found = TRY(query.run(outputs, context));
      return dispatch.load.replays[name].prepare(table, {found, table.options().ignore_case},
                                                 context);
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
      [&] { return destination.node->label(); });
}

Result<> deliver_to(Destination& destination, const Dispatch& dispatch, const Cursor& from,
                    const Delivery& whole, const sql::Inputs& outputs) {
  std::vector<Batch> parts = TRY(share_of(destination, outputs));
  for (std::size_t i = 0; i < destination.writers.size(); ++i) {
    auto& [outlet, cursor] = destination.writers[i];
    if (!same_place(cursor, from)) continue;
    Delivery delivery{.progress = whole.progress};
    if (!parts.empty() && parts[i].size() > 0) {
      delivery.rows = Rows{std::move(parts[i]), whole.rows->resume_points};
    }
    TRY(outlet->send(std::move(delivery), dispatch.abort, dispatch.gives_up));
    cursor = whole.progress.cursor;
  }
  return {};
}

Result<> rewind_in(Destination& destination, const Dispatch& dispatch, const Cursor& from,
                   const Cursor& to) {
  for (auto& [outlet, cursor] : destination.writers) {
    if (!same_place(cursor, from)) continue;
    TRY(outlet->send(Rewind{dispatch.source.name, to}, dispatch.abort, dispatch.gives_up));
    cursor = to;
  }
  // So that these orphans too are gone before the new fork's rows come.
  TRY(retry({}, dispatch.log, dispatch.stop, [&] {
    return destination.set->review_cleared_blocks(dispatch.source, dispatch.stop);
  }));
  // Under a second unique index, one writer's orphans could keep out another's new rows.
  if (destination.writers.size() == 1) return {};
  for (const auto& writer : destination.writers)
    TRY(writer.outlet->wait_for_rewinds(dispatch.abort, dispatch.gives_up));
  return {};
}

// The others go on without a sink that takes no more.
void set_aside_unless(Result<> sent, Destination& destination) {
  destination.is_set_aside = !sent;
  if (sent || sent.error().retry == Retry::kStopped) return;
  destination.set->fail(std::move(sent).error());
}

}  // namespace

bool Dispatch::serves(const Cursor& from) const {
  const auto has_sink = [&](const Destination& each) { return each.stands_at(from); };
  const auto has_table = [&](const Population* each) { return same_place(each->cursor(), from); };
  return std::ranges::any_of(load.destinations, has_sink) ||
         std::ranges::any_of(load.populations, has_table);
}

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
  step.node = source.name;
  const Delivery whole{rows, progress};
  for (Destination& destination : load.destinations) {
    if (!destination.stands_at(from)) continue;
    set_aside_unless(deliver_to(destination, *this, from, whole, *outputs), destination);
  }
  return true;
}

Result<> Dispatch::rewind(const Cursor& from, const Cursor& to) const {
  log.warn("source '{}': reorganisation; going back from {} {} to {}", source.name,
           source.source->shape().unit_name, from.through.unit, to.through.unit);
  for (Destination& destination : load.destinations) {
    if (!destination.stands_at(from)) continue;
    set_aside_unless(rewind_in(destination, *this, from, to), destination);
  }
  for (auto& [name, replay] : load.replays) replay.rewind(to.through);
  for (Population* population : load.populations) {
    if (!same_place(population->cursor(), from)) continue;
    step = {population->node().name, from};
    TRY(retry(population->node().table->label(), log, stop,
              [&] { return population->rewind(to, stop); }));
  }
  return {};
}

}  // namespace penstock::engine
