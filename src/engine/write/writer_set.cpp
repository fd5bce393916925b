#include "engine/write/writer_set.h"

#include <algorithm>
#include <utility>

#include "base/retry.h"
#include "base/thread_group.h"
#include "connector/streams.h"
#include "engine/start/resume.h"

namespace penstock::engine {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kTickInterval{200};

}  // namespace

WriterSet::WriterSet(const SinkNode& node, SinkState opened, RowCounter& row_counter,
                     const Log& log)
    : node_(node), opened_(std::move(opened)), log_(log), reviewed_(opened_.writers) {
  for (std::size_t i = 0; i < opened_.writers.size(); ++i) {
    queues_.emplace_back(node.label(), node.sink->writer(i), node.batching, opened_.writers[i],
                         row_counter, log);
  }
}

Result<> WriterSet::send(std::size_t writer, WriterItem item, const Patience& patience) {
  return queues_[writer].send(std::move(item), patience);
}

Result<> WriterSet::finish_rewinds(const SourceNode& source, const Patience& patience,
                                   std::stop_token stop) {
  TRY(retry({}, log_, stop, [&] { return review_cleared_blocks(source, stop); }));
  // Under a second unique index, one writer's orphans could keep out another's new rows.
  if (queues_.size() == 1) return {};
  for (WriterQueue& queue : queues_) TRY(queue.wait_for_rewinds(patience));
  return {};
}

bool WriterSet::is_blocked() const {
  return std::ranges::any_of(queues_, [&](const WriterQueue& queue) {
    return queue.is_stuck() || (queues_.size() > 1 && queue.is_rewinding());
  });
}

bool WriterSet::has_backlog() const {
  return std::ranges::any_of(queues_, &WriterQueue::has_backlog);
}

Result<> WriterSet::run(std::stop_token abort, const std::function<void()>& tick) {
  std::stop_source giving_up;
  const std::stop_callback on_abort(abort, [&] { giving_up.request_stop(); });
  ThreadGroup threads{std::stop_source()};
  for (WriterQueue& queue : queues_) {
    threads.start([&] {
      if (auto ended = queue.run(giving_up.get_token()); !ended) fail(std::move(ended).error());
      return Result<>();
    });
  }
  std::optional<Clock::time_point> last_chance;
  while (!threads.wait_until(Clock::now() + kTickInterval)) {
    tick();
    if (!last_chance && has_failed()) last_chance = Clock::now() + kFlushGrace;
    if (last_chance && Clock::now() > *last_chance) giving_up.request_stop();
  }
  const std::scoped_lock lock(mutex_);
  return failure_ ? std::unexpected(*failure_) : Result<>();
}

void WriterSet::close() {
  for (WriterQueue& queue : queues_) queue.close();
}

void WriterSet::fail(Error error) {
  const std::scoped_lock lock(mutex_);
  if (!failure_) failure_ = std::move(error);
  close();
}

bool WriterSet::has_failed() const {
  const std::scoped_lock lock(mutex_);
  return failure_.has_value();
}

Result<> WriterSet::review_cleared_blocks(const SourceNode& source, std::stop_token stop) {
  const std::scoped_lock lock(reviewing_);
  const Patience until_stuck{stop, [] { return true; }};
  std::pair<Cursor, Cursor> last;  // The writers usually stand at one cursor.
  for (std::size_t i = 0; i < queues_.size(); ++i) {
    for (auto& [stream, cursor] : reviewed_[i]) {
      if (!is_cleared(stream) || source_of(stream) != source.name || cursor.is_final()) continue;
      if (last.first != cursor) {
        last = {cursor, TRY(during(surviving_now(*source.source, cursor, stop),
                                   [&] { return source.label(); }))};
      }
      const Cursor& now = last.second;
      WriterItem news = Delivery{.progress = {stream, now, /*caught_up=*/true}};
      if (now.through < cursor.through) news = Rewind{stream, now};
      if (now != cursor && queues_[i].send(std::move(news), until_stuck)) cursor = now;
    }
  }
  return {};
}

}  // namespace penstock::engine
