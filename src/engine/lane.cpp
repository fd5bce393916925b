#include "engine/lane.h"

#include <algorithm>
#include <utility>

#include <arrow/table.h>
#include <fmt/format.h>

#include "engine/batcher.h"

namespace penstock::engine {
namespace {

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

Lane::Lane(const Plan& plan, const SourceNode& source, ScanFilter range, LaneEnd end, Load load,
           Convoy& convoy, std::size_t number, Log log)
    : plan_(plan),
      source_(source),
      range_(range),
      end_(end),
      load_(std::move(load)),
      convoy_(convoy),
      number_(number),
      log_(std::move(log)),
      backoff_(log_) {}

Result<> Lane::run(std::stop_token stop, std::stop_token abort) {
  const Dispatch dispatch{plan_, source_, load_, log_, stop, abort};
  Result<> outcome;
  for (bool done = false; !done && outcome;) {
    auto step = advance(dispatch);
    done = step && *step;
    if (!step) outcome = backoff_.wait_after(std::move(step).error(), stop);
  }
  if (!outcome && outcome.error().retry != Retry::kStopped) return outcome;
  for (Population* population : load_.populations) {
    TRY(during(population->save(abort),
               [&] { return fmt::format("dynamic table '{}'", population->node().name); }));
  }
  return outcome;
}

Result<bool> Lane::advance(const Dispatch& dispatch) {
  more_load_ = convoy_.receive(number_, load_);
  TRY(rewind_orphans(dispatch));
  if (end_ == LaneEnd::kWhenLevel && Load{load_.destinations}.cursors().size() == 1) return true;
  const std::vector<Cursor> places = load_.cursors();
  const Cursor& hindmost = places.front();

  ScanFilter stretch = range_;
  const std::optional<std::int64_t> limit = convoy_.limit(number_);
  if (limit) {
    stretch.last_unit = std::min(*limit, range_.last_unit.value_or(*limit));
    const std::int64_t done = std::max(hindmost.through.unit, range_.first_unit.value_or(0) - 1);
    if (*stretch.last_unit - done <= kMostUnitsBehindToShare) {
      convoy_.hand_over(number_, std::exchange(load_, {}));
      return true;
    }
  }

  if (places.size() > 1 && places[1].through.unit <= stretch.last_unit.value_or(INT64_MAX)) {
    const Cursor& next = places[1];
    if (hindmost.through == next.through && !hindmost.anchor.empty()) {
      // The next round finds which of the two was orphaned meanwhile.
      return fail_for_now(fmt::format("source '{}' has just been reorganised", source_.name));
    }
    stretch.last_unit = next.through.unit;
    if (hindmost.through == next.through || stretch.first_unit > stretch.last_unit) {
      TRY(dispatch.deliver(hindmost, std::nullopt, {source_.name, next}));
      return false;
    }
  } else if (!limit) {
    return read_to_end(hindmost, dispatch);
  }
  TRY(read({.after = hindmost, .filter = stretch, .ends = true}, dispatch));
  return false;
}

Result<bool> Lane::read_to_end(const Cursor& from, const Dispatch& dispatch) {
  if (end_ == LaneEnd::kWhenLevel) {
    return fail(
        fmt::format("source '{}' now ends before the last block that was written", source_.name),
        "change `parallelism` and the range in two separate runs");
  }
  const bool ends = end_ == LaneEnd::kAtRangeEnd;
  // With nothing left to read, a reader still tells what has become final.
  if (!ends || from.final_through < std::max(from.through, Position::end_of(*range_.last_unit))) {
    if (!TRY(read({.after = from, .filter = range_, .ends = ends}, dispatch))) return false;
  }
  if (TRY(convoy_.wait_for_load(number_, dispatch.stop))) return false;
  if (const Cursor end = load_.cursors().front(); end.final_through < end.through) {
    const std::string& unit = source_.source->shape().unit_name;
    log_.info(
        "source '{}': {}s {} to {} are not final; running the job again undoes any that are "
        "orphaned",
        source_.name, unit, end.final_through.unit + 1, end.through.unit);
  }
  return true;
}

Result<> Lane::rewind_orphans(const Dispatch& dispatch) {
  for (const Cursor& cursor : load_.cursors()) {
    const Cursor kept = TRY(surviving(cursor, dispatch.stop));
    if (!same_place(kept, cursor)) TRY(dispatch.rewind(cursor, kept));
  }
  return {};
}

Result<bool> Lane::read(const ReadRequest& request, const Dispatch& dispatch) {
  std::stop_source interrupt;
  const auto request_interrupt = [&] { interrupt.request_stop(); };
  const std::stop_callback on_stop(dispatch.stop, request_interrupt);
  const std::stop_callback on_more_load(more_load_, request_interrupt);

  const auto reader = source_.source->read(request);
  Cursor at = request.after;
  std::optional<Rows> uncovered;
  while (!interrupt.stop_requested()) {
    auto next = during(reader->next(interrupt.get_token()),
                       [&] { return fmt::format("source '{}'", source_.name); });
    if (!next && next.error().retry == Retry::kStopped) break;
    auto message = TRY(std::move(next));
    if (!message) return true;
    if (auto* rows = std::get_if<Rows>(&*message)) {
      uncovered = uncovered ? TRY(joined(*std::move(uncovered), *rows)) : std::move(*rows);
    } else if (const auto* progress = std::get_if<Progress>(&*message)) {
      if (uncovered && !TRY(others_still_stand(at, progress->cursor, dispatch.stop))) return false;
      TRY(deliver(at, std::exchange(uncovered, {}), *progress, dispatch));
      at = progress->cursor;
      convoy_.report(number_, load_);
      backoff_.reset();
    } else {
      const Cursor& kept = std::get<Rewind>(*message).cursor;
      uncovered.reset();
      TRY(dispatch.rewind(at, kept));
      at = kept;
    }
  }
  if (dispatch.stop.stop_requested()) return stopped();
  return false;
}

// Cuts the rows to the source's batch size.
Result<> Lane::deliver(const Cursor& from, std::optional<Rows> rows, const Progress& progress,
                       const Dispatch& dispatch) {
  if (!rows || rows->batch.size() <= source_.batch_rows.value_or(INT64_MAX)) {
    return dispatch.deliver(from, rows, progress);
  }
  Batcher cutter({.max_rows = *source_.batch_rows}, {{source_.name, from}});
  std::vector<Commit> pieces = cutter.add(rows, progress);
  if (cutter.has_work()) pieces.push_back(cutter.flush());
  for (Commit& piece : pieces) {
    if (dispatch.stop.stop_requested()) return stopped();
    const bool is_last = &piece == &pieces.back();
    rows->batch = std::move(piece.batches.front());
    TRY(dispatch.deliver(
        piece.previous.at(source_.name), rows,
        {source_.name, piece.checkpoint.at(source_.name), is_last && progress.caught_up}));
  }
  return {};
}

// Whatever waits ahead holds the keys or rows of its own fork, which may just have lost to this
// one.
Result<bool> Lane::others_still_stand(const Cursor& from, const Cursor& to, std::stop_token stop) {
  for (const Cursor& cursor : load_.cursors()) {
    if (same_place(cursor, from) || to.through <= cursor.final_through) continue;
    if (!same_place(TRY(surviving(cursor, stop)), cursor)) return false;
  }
  return true;
}

Result<Cursor> Lane::surviving(const Cursor& cursor, std::stop_token stop) const {
  return during(source_.source->surviving(cursor, stop),
                [&] { return fmt::format("source '{}'", source_.name); });
}

}  // namespace penstock::engine
