#include "engine/lane.h"

#include <algorithm>
#include <utility>

#include <arrow/table.h>
#include <fmt/format.h>

#include "engine/batcher.h"

namespace penstock::engine {
namespace {

// Tables are filled ahead for this many of a reader's steps at a time, so that rows soon follow,
// and only where that many units are final.
constexpr int kStepsAhead = 32;
constexpr std::int64_t kFewestUnitsAhead = 64;
constexpr std::chrono::seconds kSizeCheckInterval{2};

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
  const Dispatch dispatch{
      plan_, source_, load_, log_,
      stop,  abort,   step_, [this](const Outlet& outlet) {
                            return gives_up_on(outlet); }};
  Result<> outcome;
  for (bool done = false; !done && outcome;) {
    auto step = advance(dispatch);
    done = step && *step;
    if (!step) outcome = backoff_.wait_after(std::move(step).error(), stop);
  }
  if (!outcome && holds_sinks(outcome.error()) && end_ != LaneEnd::kWhenLevel) {
    failure_ = {step_, std::move(outcome).error()};
    convoy_.disband();
    return {};
  }
  if (!outcome && outcome.error().retry != Retry::kStopped) return outcome;
  for (Population* population : load_.populations) {
    TRY(during(population->save(abort), [&] { return population->node().table->label(); }));
  }
  return outcome;
}

Load Lane::unload() {
  convoy_.receive(number_, load_);
  return std::exchange(load_, {});
}

bool Lane::gives_up_on(const Outlet& outlet) {
  const bool holds_up_others = load_.destinations.size() > 1 || convoy_.has_lane_behind(number_);
  return convoy_.is_disbanded() || (holds_up_others && outlet.is_stuck());
}

bool Lane::goes_on() {
  convoy_.shed(load_);
  if (load_.empty()) convoy_.disband();
  return !convoy_.is_disbanded();
}

Result<bool> Lane::advance(const Dispatch& dispatch) {
  more_load_ = convoy_.receive(number_, load_);
  if (!goes_on()) return stopped();
  TRY(rewind_orphans(dispatch));
  if (!goes_on()) return stopped();
  if (end_ == LaneEnd::kWhenLevel && Load{load_.destinations}.cursors().size() == 1) return true;
  const std::vector<Cursor> places = load_.cursors();
  const Cursor& hindmost = places.front();
  step_ = {source_.name, hindmost};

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

  if (TRY(fill_tables_ahead(hindmost, stretch, dispatch))) return false;
  // Keys may keep coming, so dropped rows are read again on their own; see `take`.
  const std::int64_t dropped = dropped_through_ ? dropped_through_->through.unit : -1;
  const bool reads_again =
      hindmost.through.unit < dropped && dropped <= stretch.last_unit.value_or(dropped);
  if (reads_again) stretch.last_unit = dropped;

  if (places.size() > 1 && places[1].through.unit <= stretch.last_unit.value_or(INT64_MAX)) {
    const Cursor& next = places[1];
    if (hindmost.through == next.through && !hindmost.anchor.empty()) {
      // The next round finds which of the two was orphaned meanwhile.
      return fail_for_now(fmt::format("source '{}' has just been reorganised", source_.name));
    }
    stretch.last_unit = next.through.unit;
    if (hindmost.through == next.through || stretch.first_unit > stretch.last_unit) {
      TRY(dispatch.deliver(hindmost, std::nullopt, {source_.name, next}, Coverage()));
      return false;
    }
  } else if (!limit && !reads_again) {
    return read_to_end(hindmost, dispatch);
  }
  TRY(read({.after = hindmost, .filter = stretch, .ends = true}, dispatch));
  return false;
}

// A factory's table would outgrow nearly every batch of history. Filled first, it lets the rest be
// asked for once, with the keys that they will need. True if it was.
Result<bool> Lane::fill_tables_ahead(const Cursor& from, ScanFilter stretch,
                                     const Dispatch& dispatch) {
  Load tables{.populations = load_.populations};
  if (end_ == LaneEnd::kWhenLevel || load_.destinations.empty() || tables.empty() ||
      from.final_through < from.through || !same_place(tables.cursors().back(), from)) {
    return false;
  }
  const std::set<std::string> demanded = dispatch.demand_at(from).tables();
  const auto is_pushed = [&](const Population* each) {
    return demanded.contains(each->node().name) &&
           is_small_enough_to_push(*each->node().table, dispatch.stop);
  };
  if (std::ranges::none_of(tables.populations, is_pushed)) return false;
  int steps = 0;
  const auto has_enough = [&] {
    return ++steps == kStepsAhead || std::ranges::none_of(tables.populations, is_pushed);
  };

  const Extent extent =
      TRY(during(source_.source->locate(stretch, dispatch.stop), [&] { return source_.label(); }));
  stretch.last_unit = std::min(extent.final_unit, stretch.last_unit.value_or(INT64_MAX));
  const std::int64_t first = std::max(from.through.unit + 1, stretch.first_unit.value_or(0));
  if (*stretch.last_unit - first < kFewestUnitsAhead) return false;
  TRY(read({.after = from, .filter = stretch, .ends = true},
           {plan_, source_, tables, log_, dispatch.stop, dispatch.abort, step_}, has_enough));
  return true;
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
    step_ = {source_.name, cursor};
    const Cursor kept = TRY(surviving(cursor, dispatch.stop));
    if (!same_place(kept, cursor)) TRY(dispatch.rewind(cursor, kept));
  }
  return {};
}

Result<bool> Lane::read(ReadRequest request, const Dispatch& dispatch,
                        const std::function<bool()>& has_enough) {
  std::stop_source interrupt;
  const auto request_interrupt = [&] { interrupt.request_stop(); };
  const std::stop_callback on_stop(dispatch.stop, request_interrupt);
  const std::stop_callback on_more_load(more_load_, request_interrupt);

  Cursor at = request.after;
  const Coverage coverage = TRY(Coverage::of(dispatch.demand_at(at), plan_, dispatch.stop));
  request.wanted = coverage.wanted();
  for (lookup::DynamicTable* table : coverage.too_large()) {
    if (!reported_too_large_.insert(table).second) continue;
    log_.info("{} has over {} keys, so {} is not asked for their rows alone", table->label(),
              kMostPushedKeys, source_.label());
  }
  const auto reader = source_.source->read(std::move(request));
  std::optional<Rows> uncovered;
  while (!interrupt.stop_requested() && goes_on() && dispatch.serves(at)) {
    step_ = {source_.name, at};
    auto next = during(reader->next(interrupt.get_token()), [&] { return source_.label(); });
    if (!next && next.error().retry == Retry::kStopped) break;
    auto message = TRY(std::move(next));
    if (!message) return true;
    if (auto* rows = std::get_if<Rows>(&*message)) {
      uncovered = uncovered ? TRY(joined(*std::move(uncovered), *rows)) : std::move(*rows);
    } else if (const auto* progress = std::get_if<Progress>(&*message)) {
      if (!TRY(take(at, std::exchange(uncovered, {}), *progress, coverage, dispatch))) break;
      at = progress->cursor;
      convoy_.report(number_, load_);
      backoff_.reset();
      if (has_enough && has_enough()) break;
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

Result<bool> Lane::take(const Cursor& from, std::optional<Rows> rows, const Progress& progress,
                        const Coverage& coverage, Dispatch dispatch) {
  const Cursor& to = progress.cursor;
  dispatch.as_of = existed_by(progress, dispatch.stop);
  // Rows that were dropped once are older than this coverage, so no later key is owed them.
  const auto dropped = std::exchange(dropped_through_, std::nullopt);
  const bool is_old = dropped && (same_place(to, *dropped) || to.through <= dropped->final_through);
  auto fit = Coverage::Fit::kExact;
  if (!is_old && from.through < to.through) {
    auto found = retry({}, log_, dispatch.stop,
                       [&] { return coverage.fit(to.through, dispatch.as_of, dispatch.stop); });
    // The next reader does without a table that is broken.
    const bool is_broken = !found && found.error().retry == Retry::kNever;
    fit = is_broken ? Coverage::Fit::kOutgrown : TRY(std::move(found));
  }
  if (fit == Coverage::Fit::kOutgrown) {
    dropped_through_ = to;
    return false;
  }
  if (rows && !TRY(others_still_stand(from, to, dispatch))) return false;
  if (!TRY(deliver(from, std::move(rows), progress, coverage, dispatch))) return false;
  return !progress.caught_up || !could_ask_for_less(coverage, fit, dispatch.stop);
}

// For history, the earliest moment known, so that one refresh of a cache serves all its batches.
lookup::Moment Lane::existed_by(const Progress& progress, std::stop_token stop) {
  const Cursor& to = progress.cursor;
  const auto is_cached = [](const TableNode& node) {
    return node.table->options().refresh_interval.has_value();
  };
  if (to.through.unit > known_unit_ && to.final_through == to.through && !progress.caught_up &&
      std::ranges::any_of(plan_.tables, is_cached)) {
    // The reader reports whatever is wrong with the source.
    if (const auto extent = source_.source->locate(range_, stop)) {
      known_unit_ = source_.source->shape().has_blocks ? extent->final_unit : extent->last_unit;
      known_at_ = lookup::Moment::clock::now();
    }
  }
  return to.through.unit <= known_unit_ ? known_at_ : lookup::Moment::clock::now();
}

// Asked only with nothing fetched ahead, when a new reader costs little.
bool Lane::could_ask_for_less(const Coverage& coverage, Coverage::Fit fit, std::stop_token stop) {
  if (fit == Coverage::Fit::kLoose) return true;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_size_check_) return false;
  next_size_check_ = now + kSizeCheckInterval;
  return std::ranges::any_of(coverage.too_large(), [&](lookup::DynamicTable* table) {
    return is_small_enough_to_push(*table, stop);
  });
}

// Cuts the rows to the source's batch size.
Result<bool> Lane::deliver(const Cursor& from, std::optional<Rows> rows, const Progress& progress,
                           const Coverage& coverage, const Dispatch& dispatch) {
  if (!rows || rows->batch.size() <= source_.batch_rows.value_or(INT64_MAX)) {
    return dispatch.deliver(from, rows, progress, coverage);
  }
  Batcher cutter({.max_rows = *source_.batch_rows}, {{source_.name, from}});
  std::vector<Commit> pieces = cutter.add(rows, progress);
  if (cutter.has_work()) pieces.push_back(cutter.flush());
  for (Commit& piece : pieces) {
    if (dispatch.stop.stop_requested()) return stopped();
    const bool is_last = &piece == &pieces.back();
    rows->batch = std::move(piece.batches.front());
    const Progress part{source_.name, piece.checkpoint.at(source_.name),
                        is_last && progress.caught_up};
    if (!TRY(dispatch.deliver(piece.previous.at(source_.name), rows, part, coverage))) return false;
  }
  return true;
}

// Whatever waits ahead holds the keys or rows of its own fork, which may just have lost to this
// one.
Result<bool> Lane::others_still_stand(const Cursor& from, const Cursor& to,
                                      const Dispatch& dispatch) {
  for (const Cursor& cursor : dispatch.load.cursors()) {
    if (same_place(cursor, from) || to.through <= cursor.final_through) continue;
    step_.from = cursor;
    if (!same_place(TRY(surviving(cursor, dispatch.stop)), cursor)) return false;
  }
  return true;
}

Result<Cursor> Lane::surviving(const Cursor& cursor, std::stop_token stop) const {
  return during(source_.source->surviving(cursor, stop), [&] { return source_.label(); });
}

}  // namespace penstock::engine
