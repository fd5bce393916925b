#include "engine/write/running_sink.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "base/active_errors.h"
#include "base/duration.h"
#include "connector/streams.h"
#include "engine/monitor/run_stats.h"

namespace penstock::engine {
namespace {

using std::chrono::seconds;

constexpr seconds kFirstDelay{1};
constexpr seconds kLongestDelay{30};
// The rows before the one that failed may get through, which is no recovery.
constexpr seconds kRecoveredAfter{1};

std::int64_t seconds_since(std::chrono::steady_clock::time_point moment) {
  return std::chrono::floor<seconds>(std::chrono::steady_clock::now() - moment).count();
}

// For lines that name the sink already.
std::string cause_in(Error error, const SinkNode& sink) {
  std::erase(error.context, sink.label());
  return error.describe();
}

}  // namespace

RunningSink::RunningSink(const Plan& plan, ActiveSink& sink, Log log)
    : plan_(plan), sink_(sink), log_(std::move(log)), delay_(kFirstDelay) {
  if (sink.failure) {
    hold(*sink.failure);
  } else {
    plan_.run_stats->set_held(node().name, std::nullopt);
  }
  open_writers();
  if (sink.failure) writers_->fail(*sink.failure);
}

RunningSink::~RunningSink() {
  plan_.run_stats->withdraw(node().name);
  if (log_.active_errors() != nullptr) log_.active_errors()->resolve(this);
}

std::shared_ptr<WriterSet> RunningSink::writers() const {
  const std::scoped_lock lock(mutex_);
  return writers_;
}

std::optional<Error> RunningSink::failure() const {
  const std::scoped_lock lock(mutex_);
  return failure_;
}

Result<> RunningSink::run(const std::function<bool()>& are_all_held, std::stop_token abort) {
  bool is_news = sink_.failure.has_value();
  Result<> outcome = is_news ? std::unexpected(*sink_.failure) : write(abort);
  while (!outcome && holds_sinks(outcome.error())) {
    is_news |= hold(outcome.error());
    if (are_all_held()) return outcome;
    if (std::exchange(is_news, false)) {
      log_.warn("{} is held at its position, {}: {}", node().label(),
                plan_.job ? "and the job goes on without it" : "and is tried again now and then",
                cause_in(outcome.error(), node()));
    }
    if (plan_.job || !sleep_for(delay_, closing_.get_token())) return {};
    delay_ = std::min(2 * delay_, kLongestDelay);
    auto reopened = during(reopen(), [&] { return node().label(); });
    if (closing_.stop_requested()) return {};
    if (reopened) {
      open_writers();
      outcome = write(abort);
    } else if (reopened.error().retry != Retry::kBackoff) {
      outcome = std::move(reopened);
    }
  }
  return outcome;
}

void RunningSink::close() {
  closing_.request_stop();
  writers()->close();
}

Result<> RunningSink::write(std::stop_token abort) {
  const auto set = writers();
  if (closing_.stop_requested()) set->close();
  working_since_.reset();
  auto outcome = set->run(std::move(abort), [&] { notice_recovery(); });
  for (std::size_t i = 0; i < set->queues().size(); ++i) {
    sink_.state.writers[i] = set->queues()[i].stats().checkpoint;
  }
  return outcome;
}

// Opening it anew takes in whatever was mended, and settles a commit that was left in doubt.
Result<> RunningSink::reopen() {
  Sink& sink = *node().sink;
  const std::stop_token stop = closing_.get_token();
  TRY(sink.check(/*clear_state=*/false, stop));
  const auto stored = TRY(sink.open(std::nullopt, stop));
  if (!stored) return sink.store(sink_.state, stop);
  if (stored->origin != sink_.state.origin || stored->routing != sink_.state.routing ||
      stored->definitions != sink_.state.definitions || stored->routing.key != sink.key()) {
    return std::unexpected(
        Error{.message = "its table or its position has changed", .retry = Retry::kResume});
  }
  sink_.state = *stored;
  return {};
}

void RunningSink::open_writers() {
  plan_.run_stats->withdraw(node().name);
  auto set = std::make_shared<WriterSet>(node(), sink_.state,
                                         plan_.run_stats->row_counter(node().name), log_);
  plan_.run_stats->show(node().name, set->queues());
  const std::scoped_lock lock(mutex_);
  if (const auto before = std::exchange(writers_, std::move(set))) {
    for (const WriterQueue& queue : before->queues()) earlier_rows_ += queue.stats().rows;
  }
}

bool RunningSink::hold(const Error& error) {
  plan_.run_stats->set_held(node().name, cause_in(error, node()));
  if (log_.active_errors() != nullptr) log_.active_errors()->report(this, error.describe());
  const std::scoped_lock lock(mutex_);
  if (!failure_) held_since_ = Clock::now();
  const auto before = std::exchange(failure_, error);
  return !before || before->message != error.message;
}

void RunningSink::notice_recovery() {
  const auto works = [](const WriterQueue& queue) { return queue.stats().has_worked; };
  const auto set = writers();
  if (!failure() || set->has_failed() || std::ranges::none_of(set->queues(), works)) return;
  if (!working_since_) working_since_ = Clock::now();
  if (Clock::now() - *working_since_ < kRecoveredAfter) return;
  log_.info("{} is writing again", node().label());
  plan_.run_stats->set_held(node().name, std::nullopt);
  if (log_.active_errors() != nullptr) log_.active_errors()->resolve(this);
  delay_ = kFirstDelay;
  const std::scoped_lock lock(mutex_);
  failure_.reset();
}

void RunningSink::report() {
  const std::scoped_lock lock(mutex_);
  std::int64_t rows = earlier_rows_;
  Checkpoint hindmost;
  std::string trouble;
  if (failure_) {
    trouble = fmt::format("held for {} s: {}", seconds_since(held_since_), failure_->message);
  }
  for (const WriterQueue& queue : writers_->queues()) {
    const WriterStats stats = queue.stats();
    rows += stats.rows;
    keep_earliest(hindmost, stats.checkpoint);
    keep_earliest(hindmost, stats.arrived);
    if (const auto cause = stats.trouble(); cause && trouble.empty())
      trouble =
          fmt::format("degraded for {} s: {}", seconds_since(*stats.committing_since), *cause);
  }
  std::string line = fmt::format("{}: {} rows written", node().label(), rows);
  for (const SourceNode& source : plan_.sources) {
    if (!node().upstream.contains(source.name)) continue;
    if (const std::int64_t unit = hindmost.at(source.name).through.unit; unit >= 0) {
      line +=
          fmt::format(", '{}' through {} {}", source.name, source.source->shape().unit_name, unit);
    }
  }
  if (!trouble.empty()) {
    log_.warn("{}; {}", line, trouble);
  } else if (line != last_report_) {
    log_.info("{}", line);
  }
  last_report_ = std::move(line);
}

}  // namespace penstock::engine
