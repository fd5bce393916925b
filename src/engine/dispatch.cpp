#include "engine/dispatch.h"

#include <algorithm>
#include <map>
#include <utility>

#include <fmt/format.h>

#include "base/retry.h"

namespace penstock::engine {
namespace {

std::string table_label(const Population& population) {
  return fmt::format("dynamic table '{}'", population.node().name);
}

// One attempt at running the queries that are needed at `from`. Each table gets its keys as soon as
// its query has run, so that the later ones see them; a second attempt finds it moved on.
Result<sql::Inputs> transform(const Dispatch& step, const Cursor& from,
                              const std::optional<Rows>& rows, const Cursor& to) {
  std::set<std::string_view> needed;
  std::map<std::string_view, Population*> tables;
  for (const Destination& destination : step.load.destinations) {
    const auto is_here = [&](const auto& writer) { return same_place(writer.cursor, from); };
    if (std::ranges::any_of(destination.writers, is_here)) {
      needed.insert_range(destination.node->upstream);
    }
  }
  for (Population* population : step.load.populations) {
    if (!same_place(population->cursor(), from)) continue;
    needed.insert_range(population->node().upstream);
    tables.emplace(population->node().name, population);
  }

  sql::EvalContext context(step.stop);
  sql::Inputs outputs;
  const std::string& stream = step.source.name;
  if (rows) outputs.emplace(stream, rows->batch);
  if (rows && step.source.filter) {
    outputs[stream] = TRY(during(step.source.filter->run(outputs, context),
                                 [&] { return fmt::format("the filter of source '{}'", stream); }));
  }
  for (const auto& [name, query] : step.plan.transforms) {
    if (const auto table = tables.find(name); table != tables.end()) {
      const auto fill = [&]() -> Result<> {
        if (!rows) return table->second->advance(nullptr, to, step.stop);
        const Batch found = TRY(query.run(outputs, context));
        return table->second->advance(&found, to, step.stop);
      };
      TRY(during(fill(), [&] { return table_label(*table->second); }));
    } else if (rows && needed.contains(name)) {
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

Result<> Dispatch::deliver(const Cursor& from, const std::optional<Rows>& rows,
                           const Progress& progress) const {
  // Waiting here, while a dynamic table's database is away, saves fetching the rows again.
  const sql::Inputs outputs =
      TRY(retry({}, log, stop, [&] { return transform(*this, from, rows, progress.cursor); }));
  for (Destination& destination : load.destinations) {
    std::vector<Batch> parts = TRY(share_of(destination, outputs));
    for (std::size_t i = 0; i < destination.writers.size(); ++i) {
      auto& [outlet, cursor] = destination.writers[i];
      if (!same_place(cursor, from)) continue;
      Delivery delivery{.progress = progress};
      if (!parts.empty() && parts[i].size() > 0) {
        delivery.rows = Rows{std::move(parts[i]), rows->resume_points};
      }
      TRY(outlet->send(std::move(delivery), abort));
      cursor = progress.cursor;
    }
  }
  return {};
}

Result<> Dispatch::rewind(const Cursor& from, const Cursor& to) const {
  log.warn("source '{}': reorganisation; going back from {} {} to {}", source.name,
           source.source->shape().unit_name, from.through.unit, to.through.unit);
  for (Destination& destination : load.destinations) {
    for (auto& [outlet, cursor] : destination.writers) {
      if (!same_place(cursor, from)) continue;
      TRY(outlet->send(Rewind{source.name, to}, abort));
      cursor = to;
    }
  }
  for (Population* population : load.populations) {
    if (!same_place(population->cursor(), from)) continue;
    TRY(retry(table_label(*population), log, stop, [&] { return population->rewind(to, stop); }));
  }
  return {};
}

}  // namespace penstock::engine
