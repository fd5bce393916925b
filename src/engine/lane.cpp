#include "engine/lane.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include <arrow/table.h>
#include <fmt/format.h>

namespace penstock::engine {
namespace {

// How final a place is may differ between two cursors that name it.
bool same_place(const Cursor& left, const Cursor& right) {
  return left.through == right.through && left.anchor == right.anchor;
}

Result<Rows> joined(Rows first, const Rows& second) {
  first.batch.rows = TRY(arrow::ConcatenateRecordBatches({first.batch.rows, second.batch.rows}));
  first.batch.positions.append_range(second.batch.positions);
  auto points = std::make_shared<std::vector<Cursor>>();
  if (first.resume_points) points->append_range(*first.resume_points);
  if (second.resume_points) points->append_range(*second.resume_points);
  first.resume_points = std::move(points);
  return first;
}

}  // namespace

Lane::Lane(const Plan& plan, const SourceNode& source, ScanFilter range, LaneEnd end,
           std::vector<Destination> destinations, Log log)
    : source_(source),
      range_(range),
      end_(end),
      destinations_(std::move(destinations)),
      log_(std::move(log)),
      backoff_(log_) {
  for (const TransformNode& transform : plan.transforms) {
    const auto needs_it = [&](const Destination& to) {
      return to.node->upstream.contains(transform.name);
    };
    if (std::ranges::any_of(destinations_, needs_it)) transforms_.push_back(&transform);
  }
}

Result<> Lane::run(std::stop_token stop, std::stop_token abort) {
  for (;;) {
    auto done = advance(stop, abort);
    if (done && *done) return {};
    if (!done) TRY(backoff_.wait_after(std::move(done).error(), stop));
  }
}

Result<bool> Lane::advance(std::stop_token stop, std::stop_token abort) {
  TRY(rewind_orphaned_writers(stop, abort));
  const std::vector<Cursor> places = cursors();
  const Cursor& hindmost = places.front();
  if (places.size() == 1 && end_ == LaneEnd::kWhenLevel) return true;

  const bool meets_others =
      places.size() > 1 && (!range_.last_unit || places[1].through.unit <= *range_.last_unit);
  if (!meets_others) {
    if (end_ == LaneEnd::kWhenLevel) {
      return fail(
          fmt::format("source '{}' now ends before the last block that was written", source_.name),
          "change `parallelism` and the range in two separate runs");
    }
    const bool ends = end_ == LaneEnd::kAtRangeEnd;
    if (!ends || hindmost.through < Position::end_of(*range_.last_unit)) {
      TRY(read({.after = hindmost, .filter = range_, .ends = ends}, stop, abort));
    }
    return true;
  }

  const Cursor& next = places[1];
  if (hindmost.through == next.through && !hindmost.anchor.empty()) {
    // The next round finds which of the two was orphaned meanwhile.
    return fail_for_now(fmt::format("source '{}' has just been reorganised", source_.name));
  }
  ScanFilter stretch = range_;
  stretch.last_unit = next.through.unit;
  if (hindmost.through == next.through || stretch.first_unit > stretch.last_unit) {
    TRY(deliver(hindmost, std::nullopt, {source_.name, next}, stop, abort));
  } else {
    TRY(read({.after = hindmost, .filter = stretch, .ends = true}, stop, abort));
  }
  return false;
}

Result<> Lane::rewind_orphaned_writers(std::stop_token stop, std::stop_token abort) {
  for (const Cursor& cursor : cursors()) {
    const Cursor surviving = TRY(during(source_.source->surviving(cursor, stop),
                                        [&] { return fmt::format("source '{}'", source_.name); }));
    if (!same_place(surviving, cursor)) TRY(rewind(cursor, surviving, abort));
  }
  return {};
}

Result<> Lane::read(const ReadRequest& request, std::stop_token stop, std::stop_token abort) {
  const auto reader = source_.source->read(request);
  Cursor at = request.after;
  std::optional<Rows> uncovered;
  while (!stop.stop_requested()) {
    auto message =
        TRY(during(reader->next(stop), [&] { return fmt::format("source '{}'", source_.name); }));
    if (!message) return {};
    if (auto* rows = std::get_if<Rows>(&*message)) {
      uncovered = uncovered ? TRY(joined(*std::move(uncovered), *rows)) : std::move(*rows);
    } else if (const auto* progress = std::get_if<Progress>(&*message)) {
      TRY(deliver(at, std::exchange(uncovered, {}), *progress, stop, abort));
      at = progress->cursor;
      backoff_.reset();
    } else {
      const Cursor& surviving = std::get<Rewind>(*message).cursor;
      uncovered.reset();
      TRY(rewind(at, surviving, abort));
      at = surviving;
    }
  }
  return stopped();
}

Result<sql::Inputs> Lane::transform(const Batch& batch, std::stop_token stop) const {
  sql::EvalContext context(stop);
  sql::Inputs outputs{{source_.name, batch}};
  if (source_.filter) {
    outputs[source_.name] = TRY(during(source_.filter->run(outputs, context), [&] {
      return fmt::format("the filter of source '{}'", source_.name);
    }));
  }
  for (const TransformNode* transform : transforms_) {
    Batch output = TRY(during(transform->query.run(outputs, context),
                              [&] { return fmt::format("transform '{}'", transform->name); }));
    if (output.size() > 0) outputs.emplace(transform->name, std::move(output));
  }
  return outputs;
}

Result<> Lane::deliver(const Cursor& from, const std::optional<Rows>& rows,
                       const Progress& progress, std::stop_token stop, std::stop_token abort) {
  // Waiting here, while a dynamic table's database is away, saves fetching the rows again.
  sql::Inputs outputs;
  if (rows) outputs = TRY(retry({}, log_, stop, [&] { return transform(rows->batch, stop); }));

  for (Destination& destination : destinations_) {
    std::vector<Batch> parts;
    if (const auto output = outputs.find(destination.node->from); output != outputs.end()) {
      parts = TRY(during(destination.routing.split(output->second),
                         [&] { return fmt::format("sink '{}'", destination.node->name); }));
    }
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

Result<> Lane::rewind(const Cursor& from, const Cursor& to, std::stop_token abort) {
  const std::string& unit = source_.source->shape().unit_name;
  log_.warn("source '{}': reorganisation; going back from {} {} to {}", source_.name, unit,
            from.through.unit, to.through.unit);
  for (Destination& destination : destinations_) {
    for (auto& [outlet, cursor] : destination.writers) {
      if (!same_place(cursor, from)) continue;
      TRY(outlet->send(Rewind{source_.name, to}, abort));
      cursor = to;
    }
  }
  return {};
}

std::vector<Cursor> Lane::cursors() const {
  std::vector<Cursor> all;
  for (const Destination& destination : destinations_) {
    for (const auto& writer : destination.writers) all.push_back(writer.cursor);
  }
  std::ranges::sort(all, {}, [](const Cursor& c) { return std::tie(c.through, c.anchor); });
  all.erase(std::ranges::unique(all, same_place).begin(), all.end());
  return all;
}

}  // namespace penstock::engine
