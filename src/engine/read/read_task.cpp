#include "engine/read/read_task.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include <arrow/table.h>
#include <fmt/format.h>

#include "engine/write/batcher.h"

namespace penstock::engine {
namespace {

// Tables run ahead for this many of a reader's steps at a time, so that rows soon follow.
constexpr int kStepsAhead = 32;
constexpr std::chrono::seconds kSizeCheckInterval{2};
constexpr std::size_t kMostBytesGathered = std::size_t{32} << 20U;

Result<Rows> joined_rows(Rows first, const Rows& second) {
  first.batch = TRY(joined({first.batch, second.batch}));
  auto points = std::make_shared<std::vector<Cursor>>();
  if (first.resume_points) points->append_range(*first.resume_points);
  if (second.resume_points) points->append_range(*second.resume_points);
  first.resume_points = std::move(points);
  return first;
}

// A cursor for each place at which some stand. Of two, it is the more final.
std::vector<Cursor> places_of(Subscribers subscribers) {
  std::vector<Cursor> places;
  for (const Subscriber* each : subscribers) {
    const Cursor& cursor = each->cursor();
    const auto known = std::ranges::find_if(places, std::bind_front(same_place, std::cref(cursor)));
    if (known == places.end()) {
      places.push_back(cursor);
    } else if (known->final_through < cursor.final_through) {
      *known = cursor;
    }
  }
  return places;
}

std::vector<Subscriber*> both_of(std::vector<Subscriber*> first, Subscribers second) {
  first.append_range(second);
  return first;
}

bool have_several_sinks(Subscribers subscribers) {
  std::set<const Writers*> sinks;
  for (const Subscriber* each : subscribers) {
    if (each->sink) sinks.insert(each->sink.get());
  }
  return sinks.size() > 1;
}

}  // namespace

ReadTask::ReadTask(const ReadContext& context, Read read, std::vector<Subscriber*> members,
                   std::vector<Subscriber*> waiting, std::vector<const TableFiller*> ahead)
    : context_(context),
      read_(std::move(read)),
      members_(std::move(members)),
      waiting_(std::move(waiting)),
      ahead_(std::move(ahead)),
      on_stop_(context.stop, [this] { interrupt(); }),
      executor_{context},
      backoff_(context.log),
      at_(read_.after) {
  // A sink that is alone keeps its task however slow it is, until another wants to join.
  executor_.patience = {context.abort,
                        [this, is_shared = have_several_sinks(both_of(members_, waiting_))] {
                          return is_shared || interrupt_.stop_requested();
                        }};
  executor_.interrupt = interrupt_.get_token();
  executor_.is_still_valid = [this](const Cursor& to) -> Result<bool> {
    has_outrun_tables_ = !TRY(have_tables_passed(to));
    return !has_outrun_tables_ && TRY(are_waiting_still_canonical(to));
  };
  for (Subscriber* each : members_) executor_.replays.merge(std::exchange(each->replays, {}));
}

// The replays go on with a sink that does.
ReadTask::~ReadTask() {
  Subscriber* heir = members_.back();
  for (Subscriber* each : members_) {
    if (each->sink && !each->is_left_behind && !each->sink->has_failed()) heir = each;
  }
  heir->replays = std::move(executor_.replays);
}

Result<> ReadTask::run() {
  for (;;) {
    auto goes_on = step();
    if (goes_on && !*goes_on) return {};
    if (!goes_on) TRY(backoff_.wait_after(std::move(goes_on).error(), interrupt_.get_token()));
  }
}

Result<bool> ReadTask::step() {
  executor_.step = {context_.source.name, at_};
  Result<bool> goes_on = interrupt_.stop_requested() ? false : reader_ ? next() : open();
  if (goes_on && *goes_on) return true;
  reader_.reset();
  uncovered_.reset();
  put_off_.reset();
  if (goes_on || goes_on.error().retry != Retry::kStopped) return goes_on;
  if (interrupt_.stop_requested() || context_.stop.stop_requested()) return false;
  return fail_for_now(fmt::format("'{}' stopped unasked", executor_.step.node));
}

Cursor ReadTask::position() const {
  const std::scoped_lock lock(mutex_);
  return at_;
}

void ReadTask::move_to(const Cursor& cursor) {
  const std::scoped_lock lock(mutex_);
  at_ = cursor;
}

Result<bool> ReadTask::open() {
  const SourceNode& source = context_.source;
  const ScanFilter& range = context_.range;
  const auto is_here = [&](const Subscriber* each) { return same_place(each->cursor(), at_); };
  if (!std::ranges::all_of(members_, is_here) || TRY(rewind_orphans())) return false;
  executor_.step = {source.name, at_};

  if (const std::optional<Cursor>& next = read_.meets) {
    if (same_place(at_, *next)) return false;
    // The next try finds which of the two was orphaned meanwhile.
    if (at_.through == next->through && !at_.anchor.empty())
      return fail_for_now(fmt::format("{} has just been reorganised", source.label()));
    if (at_.through == next->through || range.first_unit > next->through.unit) {
      TRY(executor_.deliver(members_, at_, std::nullopt, {source.name, *next}, pushed_));
      return false;
    }
  }
  // Short of this, a reader with nothing left to read still tells what has become final.
  has_reached_its_end_ =
      read_.last_unit && at_.is_final() && Position::end_of(*read_.last_unit) <= at_.through;
  if (has_reached_its_end_) return false;

  pushed_ = TRY(PushedFilter::of(executor_.required_by(members_, at_), context_.plan, source.name,
                                 at_, context_.stop));
  for (const lookup::DynamicTable* table : pushed_.too_large()) context_.on_too_large(*table);
  next_size_check_ = std::chrono::steady_clock::now() + kSizeCheckInterval;
  reader_ = source.source->read(
      {.after = at_,
       .filter = {range.first_unit, read_.last_unit ? read_.last_unit : range.last_unit},
       .ends = read_.last_unit.has_value(),
       .wanted = pushed_.wanted(),
       .emit = read_.emit});
  return true;
}

Result<bool> ReadTask::next() {
  auto message =
      TRY(during(reader_->next(interrupt_.get_token()), [&] { return context_.source.label(); }));
  if (!message && put_off_ && !TRY(take(*put_off_))) return false;
  has_reached_its_end_ = !message;
  if (!message) return false;
  if (auto* rows = std::get_if<Rows>(&*message)) {
    uncovered_ = uncovered_ ? TRY(joined_rows(*std::move(uncovered_), *rows)) : std::move(*rows);
    return true;
  }
  if (const auto* progress = std::get_if<Progress>(&*message)) {
    put_off_.reset();
    if (!should_gather_after(*progress)) return take(*progress);
    put_off_ = *progress;
    return true;
  }
  // The members may stand before the fork, which the next task finds out.
  if (put_off_) return false;
  const Cursor& kept = std::get<Rewind>(*message).cursor;
  uncovered_.reset();
  const bool goes_on = TRY(executor_.rewind(members_, at_, kept));
  move_to(kept);
  return goes_on;
}

// Each turn of a handler or a throttle takes long, so it gets all the rows that are waiting. While
// a throttle is shut, there is also time to read more.
bool ReadTask::should_gather_after(const Progress& progress) const {
  if (members_.back()->paced_by().empty() || !uncovered_ ||
      uncovered_->batch.bytes() > kMostBytesGathered) {
    return false;
  }
  return reader_->has_next() || (!progress.caught_up && executor_.would_wait(members_));
}

Result<bool> ReadTask::take(const Progress& progress) {
  const Cursor& to = progress.cursor;
  has_outrun_tables_ = !TRY(have_tables_passed(to));
  if (has_outrun_tables_) return false;
  for (const TableNode& node : context_.plan.tables) {
    if (node.upstream.contains(context_.source.name)) TRY(node.table->check_has_passed(to.through));
  }
  executor_.as_of = existed_by(progress);
  const PushedFilter::Fit fit = TRY(fit_of(to));
  if (fit == PushedFilter::Fit::kOutgrown) {
    dropped_through_ = to;
    return false;
  }
  if (!TRY(are_waiting_still_canonical(to)) ||
      !TRY(deliver(std::exchange(uncovered_, {}), progress)))
    return false;
  move_to(to);
  backoff_.reset();
  has_caught_up_ =
      read_.ends_when_caught_up && progress.caught_up && to.through.unit < read_.last_unit;
  if (has_caught_up_) return false;
  if (read_.runs_ahead && has_run_far_enough()) return false;
  // With nothing fetched ahead, a new reader costs little.
  return !progress.caught_up || !could_ask_for_less(fit);
}

Result<PushedFilter::Fit> ReadTask::fit_of(const Cursor& to) {
  // Rows that were dropped once are older than this pushed filter, so no later key is owed them.
  const std::optional<Cursor>& dropped = read_.dropped_through;
  const bool is_old = dropped && (same_place(to, *dropped) || to.through <= dropped->final_through);
  if (is_old || to.through <= at_.through) return PushedFilter::Fit::kExact;
  auto fit = retry({}, context_.log, context_.stop,
                   [&] { return pushed_.fit(to.through, executor_.as_of, context_.stop); });
  // The next reader does without a table that is broken.
  if (!fit && fit.error().retry == Retry::kNever) return PushedFilter::Fit::kOutgrown;
  return fit;
}

// Cuts the rows to the source's batch size.
Result<bool> ReadTask::deliver(std::optional<Rows> rows, const Progress& progress) {
  const SourceNode& source = context_.source;
  if (!rows || rows->batch.size() <= source.batch_rows.value_or(INT64_MAX))
    return executor_.deliver(members_, at_, rows, progress, pushed_);
  Batcher cutter({.max_rows = *source.batch_rows}, {{source.name, at_}});
  std::vector<Commit> pieces = cutter.add(rows, progress);
  if (cutter.has_work()) pieces.push_back(cutter.flush());
  for (Commit& piece : pieces) {
    if (context_.stop.stop_requested()) return stopped();
    const bool is_last = &piece == &pieces.back();
    rows->batch = std::move(piece.batches.front());
    const Progress part{source.name, piece.checkpoint.at(source.name),
                        is_last && progress.caught_up};
    if (!TRY(executor_.deliver(members_, piece.previous.at(source.name), rows, part, pushed_)))
      return false;
  }
  return true;
}

// True if there were any.
Result<bool> ReadTask::rewind_orphans() {
  const std::vector<Subscriber*> all = both_of(members_, waiting_);
  bool has_found_any = false;
  for (const Cursor& cursor : places_of(all)) {
    const Cursor kept = TRY(surviving(cursor));
    if (same_place(kept, cursor)) continue;
    has_found_any = true;
    TRY(executor_.rewind(all, cursor, kept));
  }
  return has_found_any;
}

// They hold the keys or rows of their own fork, which may just have lost to this one. That matters
// even where no row has come, since the wrong keys may have been asked for.
Result<bool> ReadTask::are_waiting_still_canonical(const Cursor& to) {
  for (const Cursor& cursor : places_of(waiting_)) {
    if (cursor.is_final() || to.through <= cursor.final_through) continue;
    if (!same_place(TRY(surviving(cursor)), cursor)) return false;
  }
  return true;
}

// On the fork that stands now.
Result<bool> ReadTask::have_tables_passed(const Cursor& to) {
  for (const TableFiller* table : ahead_) {
    const Cursor filled = table->position();
    if (to.through <= std::max(at_.through, filled.final_through)) continue;
    if (filled.through < to.through || TRY(surviving(filled)).through < to.through) return false;
  }
  return true;
}

Result<Cursor> ReadTask::surviving(const Cursor& cursor) {
  executor_.step = {context_.source.name, cursor};
  return during(context_.source.source->surviving(cursor, interrupt_.get_token()),
                [&] { return context_.source.label(); });
}

// For history, the earliest moment known, so that one refresh of a cache serves all its batches.
lookup::Moment ReadTask::existed_by(const Progress& progress) {
  const Cursor& to = progress.cursor;
  Source& source = *context_.source.source;
  const auto is_cached = [](const TableNode& node) {
    return node.table->options().refresh_interval.has_value();
  };
  if (to.through.unit > known_unit_ && to.final_through == to.through && !progress.caught_up &&
      std::ranges::any_of(context_.plan.tables, is_cached)) {
    // The reader reports whatever is wrong with the source.
    if (const auto bounds = source.locate(context_.range, context_.stop)) {
      known_unit_ = source.shape().has_blocks ? bounds->final_unit : bounds->last_unit;
      known_at_ = lookup::Moment::clock::now();
    }
  }
  return to.through.unit <= known_unit_ ? known_at_ : lookup::Moment::clock::now();
}

bool ReadTask::could_ask_for_less(PushedFilter::Fit fit) {
  if (fit == PushedFilter::Fit::kLoose) return true;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_size_check_) return false;
  next_size_check_ = now + kSizeCheckInterval;
  return std::ranges::any_of(pushed_.too_large(), [&](lookup::DynamicTable* table) {
    return is_small_enough_to_push(*table, context_.stop);
  });
}

bool ReadTask::has_run_far_enough() {
  return ++steps_ == kStepsAhead || std::ranges::none_of(members_, [&](const Subscriber* each) {
    return is_small_enough_to_push(*each->table->node().table, context_.stop);
  });
}

}  // namespace penstock::engine
