#include "engine/read/read_task.h"

#include <algorithm>
#include <utility>

#include <arrow/table.h>
#include <fmt/format.h>

#include "engine/write/batcher.h"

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

ReadTask::ReadTask(const Plan& plan, const SourceNode& source, ScanFilter range, ReadEnd end,
                   Subscribers subscribers, TaskGroup& group, std::size_t number, Log log)
    : plan_(plan),
      source_(source),
      range_(range),
      end_(end),
      subscribers_(std::move(subscribers)),
      group_(group),
      number_(number),
      log_(std::move(log)),
      backoff_(log_) {}

Result<> ReadTask::run(std::stop_token stop, std::stop_token abort) {
  const Executor executor{
      plan_,        source_,
      subscribers_, log_,
      stop,         abort,
      step_,        [this](const WriterQueue& queue) {
                            return gives_up_on(queue); }};
  Result<> outcome;
  for (bool done = false; !done && outcome;) {
    auto step = advance(executor);
    done = step && *step;
    if (!step) outcome = backoff_.wait_after(std::move(step).error(), stop);
  }
  if (!outcome && holds_sinks(outcome.error()) && end_ != ReadEnd::kWhenLevel) {
    failure_ = {step_, std::move(outcome).error()};
    group_.regroup();
    return {};
  }
  if (!outcome && outcome.error().retry != Retry::kStopped) return outcome;
  for (TableFiller* filler : subscribers_.fillers) {
    TRY(during(filler->save(abort), [&] { return filler->node().table->label(); }));
  }
  return outcome;
}

Subscribers ReadTask::take_subscribers() {
  group_.receive(number_, subscribers_);
  return std::exchange(subscribers_, {});
}

bool ReadTask::gives_up_on(const WriterQueue& queue) {
  const bool holds_up_others =
      subscribers_.destinations.size() > 1 || group_.has_task_behind(number_);
  return group_.must_regroup() || (holds_up_others && queue.is_stuck());
}

bool ReadTask::goes_on() {
  group_.shed(subscribers_);
  if (subscribers_.empty()) group_.regroup();
  return !group_.must_regroup();
}

Result<bool> ReadTask::advance(const Executor& executor) {
  more_subscribers_ = group_.receive(number_, subscribers_);
  if (!goes_on()) return stopped();
  TRY(rewind_orphans(executor));
  if (!goes_on()) return stopped();
  if (end_ == ReadEnd::kWhenLevel && Subscribers{subscribers_.destinations}.cursors().size() == 1)
    return true;
  const std::vector<Cursor> places = subscribers_.cursors();
  const Cursor& hindmost = places.front();
  step_ = {source_.name, hindmost};

  ScanFilter stretch = range_;
  const std::optional<std::int64_t> limit = group_.limit(number_);
  if (limit) {
    stretch.last_unit = std::min(*limit, range_.last_unit.value_or(*limit));
    const std::int64_t done = std::max(hindmost.through.unit, range_.first_unit.value_or(0) - 1);
    if (*stretch.last_unit - done <= kMostUnitsBehindToShare) {
      group_.hand_over(number_, std::exchange(subscribers_, {}));
      return true;
    }
  }

  if (TRY(fill_tables_ahead(hindmost, stretch, executor))) return false;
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
      TRY(executor.deliver(hindmost, std::nullopt, {source_.name, next}, PushedFilter()));
      return false;
    }
  } else if (!limit && !reads_again) {
    return read_to_end(hindmost, executor);
  }
  TRY(read({.after = hindmost, .filter = stretch, .ends = true}, executor));
  return false;
}

// A factory's table would outgrow nearly every batch of history. Filled first, it lets the rest be
// asked for once, with the keys that they will need. True if it was.
Result<bool> ReadTask::fill_tables_ahead(const Cursor& from, ScanFilter stretch,
                                         const Executor& executor) {
  Subscribers tables{.fillers = subscribers_.fillers};
  if (end_ == ReadEnd::kWhenLevel || subscribers_.destinations.empty() || tables.empty() ||
      from.final_through < from.through || !same_place(tables.cursors().back(), from)) {
    return false;
  }
  const std::set<std::string> required = executor.required_at(from).tables();
  const auto is_pushed = [&](const TableFiller* each) {
    return required.contains(each->node().name) &&
           is_small_enough_to_push(*each->node().table, executor.stop);
  };
  if (std::ranges::none_of(tables.fillers, is_pushed)) return false;
  int steps = 0;
  const auto has_enough = [&] {
    return ++steps == kStepsAhead || std::ranges::none_of(tables.fillers, is_pushed);
  };

  const SourceBounds bounds =
      TRY(during(source_.source->locate(stretch, executor.stop), [&] { return source_.label(); }));
  stretch.last_unit = std::min(bounds.final_unit, stretch.last_unit.value_or(INT64_MAX));
  const std::int64_t first = std::max(from.through.unit + 1, stretch.first_unit.value_or(0));
  if (*stretch.last_unit - first < kFewestUnitsAhead) return false;
  TRY(read({.after = from, .filter = stretch, .ends = true},
           {plan_, source_, tables, log_, executor.stop, executor.abort, step_}, has_enough));
  return true;
}

Result<bool> ReadTask::read_to_end(const Cursor& from, const Executor& executor) {
  if (end_ == ReadEnd::kWhenLevel) {
    return fail(
        fmt::format("source '{}' now ends before the last block that was written", source_.name),
        "change `parallelism` and the range in two separate runs");
  }
  const bool ends = end_ == ReadEnd::kAtRangeEnd;
  // With nothing left to read, a reader still tells what has become final.
  if (!ends || from.final_through < std::max(from.through, Position::end_of(*range_.last_unit))) {
    if (!TRY(read({.after = from, .filter = range_, .ends = ends}, executor))) return false;
  }
  if (TRY(group_.wait_for_subscribers(number_, executor.stop))) return false;
  if (const Cursor end = subscribers_.cursors().front(); end.final_through < end.through) {
    const std::string& unit = source_.source->shape().unit_name;
    log_.info(
        "source '{}': {}s {} to {} are not final; running the job again undoes any that are "
        "orphaned",
        source_.name, unit, end.final_through.unit + 1, end.through.unit);
  }
  return true;
}

Result<> ReadTask::rewind_orphans(const Executor& executor) {
  for (const Cursor& cursor : subscribers_.cursors()) {
    step_ = {source_.name, cursor};
    const Cursor kept = TRY(surviving(cursor, executor.stop));
    if (!same_place(kept, cursor)) TRY(executor.rewind(cursor, kept));
  }
  return {};
}

Result<bool> ReadTask::read(ReadRequest request, const Executor& executor,
                            const std::function<bool()>& has_enough) {
  std::stop_source interrupt;
  const auto request_interrupt = [&] { interrupt.request_stop(); };
  const std::stop_callback on_stop(executor.stop, request_interrupt);
  const std::stop_callback on_more_subscribers(more_subscribers_, request_interrupt);

  Cursor at = request.after;
  const PushedFilter pushed = TRY(PushedFilter::of(executor.required_at(at), plan_, executor.stop));
  request.wanted = pushed.wanted();
  for (lookup::DynamicTable* table : pushed.too_large()) {
    if (!reported_too_large_.insert(table).second) continue;
    log_.info("{} has over {} keys, so {} is not asked for their rows alone", table->label(),
              kMostPushedKeys, source_.label());
  }
  const auto reader = source_.source->read(std::move(request));
  std::optional<Rows> uncovered;
  while (!interrupt.stop_requested() && goes_on() && executor.serves(at)) {
    step_ = {source_.name, at};
    auto next = during(reader->next(interrupt.get_token()), [&] { return source_.label(); });
    if (!next && next.error().retry == Retry::kStopped) break;
    auto message = TRY(std::move(next));
    if (!message) return true;
    if (auto* rows = std::get_if<Rows>(&*message)) {
      uncovered = uncovered ? TRY(joined(*std::move(uncovered), *rows)) : std::move(*rows);
    } else if (const auto* progress = std::get_if<Progress>(&*message)) {
      if (!TRY(take(at, std::exchange(uncovered, {}), *progress, pushed, executor))) break;
      at = progress->cursor;
      group_.report(number_, subscribers_);
      backoff_.reset();
      if (has_enough && has_enough()) break;
    } else {
      const Cursor& kept = std::get<Rewind>(*message).cursor;
      uncovered.reset();
      TRY(executor.rewind(at, kept));
      at = kept;
    }
  }
  if (executor.stop.stop_requested()) return stopped();
  return false;
}

Result<bool> ReadTask::take(const Cursor& from, std::optional<Rows> rows, const Progress& progress,
                            const PushedFilter& pushed, Executor executor) {
  const Cursor& to = progress.cursor;
  executor.as_of = existed_by(progress, executor.stop);
  // Rows that were dropped once are older than this pushed filter, so no later key is owed them.
  const auto dropped = std::exchange(dropped_through_, std::nullopt);
  const bool is_old = dropped && (same_place(to, *dropped) || to.through <= dropped->final_through);
  auto fit = PushedFilter::Fit::kExact;
  if (!is_old && from.through < to.through) {
    auto found = retry({}, log_, executor.stop,
                       [&] { return pushed.fit(to.through, executor.as_of, executor.stop); });
    // The next reader does without a table that is broken.
    if (!found && found.error().retry != Retry::kNever) return std::unexpected(found.error());
    fit = found.value_or(PushedFilter::Fit::kOutgrown);
  }
  if (fit == PushedFilter::Fit::kOutgrown) {
    dropped_through_ = to;
    return false;
  }
  if (rows && !TRY(others_still_stand(from, to, executor))) return false;
  if (!TRY(deliver(from, std::move(rows), progress, pushed, executor))) return false;
  return !progress.caught_up || !could_ask_for_less(pushed, fit, executor.stop);
}

// For history, the earliest moment known, so that one refresh of a cache serves all its batches.
lookup::Moment ReadTask::existed_by(const Progress& progress, std::stop_token stop) {
  const Cursor& to = progress.cursor;
  const auto is_cached = [](const TableNode& node) {
    return node.table->options().refresh_interval.has_value();
  };
  if (to.through.unit > known_unit_ && to.final_through == to.through && !progress.caught_up &&
      std::ranges::any_of(plan_.tables, is_cached)) {
    // The reader reports whatever is wrong with the source.
    if (const auto bounds = source_.source->locate(range_, stop)) {
      known_unit_ = source_.source->shape().has_blocks ? bounds->final_unit : bounds->last_unit;
      known_at_ = lookup::Moment::clock::now();
    }
  }
  return to.through.unit <= known_unit_ ? known_at_ : lookup::Moment::clock::now();
}

// Asked only with nothing fetched ahead, when a new reader costs little.
bool ReadTask::could_ask_for_less(const PushedFilter& pushed, PushedFilter::Fit fit,
                                  std::stop_token stop) {
  if (fit == PushedFilter::Fit::kLoose) return true;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_size_check_) return false;
  next_size_check_ = now + kSizeCheckInterval;
  return std::ranges::any_of(pushed.too_large(), [&](lookup::DynamicTable* table) {
    return is_small_enough_to_push(*table, stop);
  });
}

// Cuts the rows to the source's batch size.
Result<bool> ReadTask::deliver(const Cursor& from, std::optional<Rows> rows,
                               const Progress& progress, const PushedFilter& pushed,
                               const Executor& executor) {
  if (!rows || rows->batch.size() <= source_.batch_rows.value_or(INT64_MAX)) {
    return executor.deliver(from, rows, progress, pushed);
  }
  Batcher cutter({.max_rows = *source_.batch_rows}, {{source_.name, from}});
  std::vector<Commit> pieces = cutter.add(rows, progress);
  if (cutter.has_work()) pieces.push_back(cutter.flush());
  for (Commit& piece : pieces) {
    if (executor.stop.stop_requested()) return stopped();
    const bool is_last = &piece == &pieces.back();
    rows->batch = std::move(piece.batches.front());
    const Progress part{source_.name, piece.checkpoint.at(source_.name),
                        is_last && progress.caught_up};
    if (!TRY(executor.deliver(piece.previous.at(source_.name), rows, part, pushed))) return false;
  }
  return true;
}

// Whatever waits ahead holds the keys or rows of its own fork, which may just have lost to this
// one.
Result<bool> ReadTask::others_still_stand(const Cursor& from, const Cursor& to,
                                          const Executor& executor) {
  for (const Cursor& cursor : executor.subscribers.cursors()) {
    if (same_place(cursor, from) || to.through <= cursor.final_through) continue;
    step_.from = cursor;
    if (!same_place(TRY(surviving(cursor, executor.stop)), cursor)) return false;
  }
  return true;
}

Result<Cursor> ReadTask::surviving(const Cursor& cursor, std::stop_token stop) const {
  return during(source_.source->surviving(cursor, stop), [&] { return source_.label(); });
}

}  // namespace penstock::engine
