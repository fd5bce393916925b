#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "connector/routing.h"
#include "engine/execute/table_filler.h"
#include "engine/plan/plan.h"
#include "engine/write/writer_set.h"
#include "lookup/replay.h"

namespace penstock::engine {

// Readers this many units apart or less become one.
inline constexpr std::int64_t kMostUnitsBehindToShare = 1000;

// A sink as a task sees it.
struct Destination {
  struct Writer {
    WriterQueue* queue;
    Cursor cursor;  // How far the task's stream has been sent to it.
  };

  const SinkNode* node;
  Routing routing;
  Position origin;  // It gets no row from before it began, even after a rewind.
  std::vector<Writer> writers;
  std::shared_ptr<WriterSet> set;  // It owns the writer queues.
  bool is_set_aside = false;       // The task has stopped sending to it.

  static Destination of(std::shared_ptr<WriterSet> set, const std::string& stream);
  bool stands_at(const Cursor& cursor) const;
};

// Where a task is at work, and so who is held up if it fails.
struct Step {
  std::string node;
  Cursor from;
};

struct Failure {
  Step step;
  Error error;
};

// What a task reads for.
struct Subscribers {
  std::vector<Destination> destinations;
  std::vector<TableFiller*> fillers;
  std::map<std::string, lookup::Replay> replays;  // By table.

  void add(Subscribers other);
  bool empty() const { return destinations.empty() && fillers.empty(); }
  // The distinct places of all its cursors, hindmost first.
  std::vector<Cursor> cursors() const;
  // The last unit that is final for all of it.
  std::int64_t final_unit() const;
};

// How final a place is may differ between two cursors that name it.

// Divides one source's subscribers into groups close enough to share a reader, the foremost first.
// Nothing is in a group ahead of a table that it checks.
std::vector<Subscribers> group_by_distance(Subscribers all);

// The tasks of one source, numbered from the front. A task reads only what is final for those ahead
// of it, and then hands its subscribers to the next. So only the front task meets reorganisations,
// and no row is checked against a table that has not reached it or has followed another fork.
class TaskGroup {
 public:
  explicit TaskGroup(const std::vector<Subscribers>& divided);

  void report(std::size_t task, const Subscribers& subscribers);
  // The last unit that the task may read; empty for the front task.
  std::optional<std::int64_t> limit(std::size_t task);
  // The task then ends.
  void hand_over(std::size_t task, Subscribers subscribers);

  // Adds to `subscribers` what was handed to the task. The token is stopped when there is more.
  std::stop_token receive(std::size_t task, Subscribers& subscribers);
  // Waits until there is something to receive. False if no task is left behind it.
  Result<bool> wait_for_subscribers(std::size_t task, std::stop_token stop);
  bool has_task_behind(std::size_t task);
  // Adds a task behind the others and gives its number, unless one of them is far behind
  // `subscribers` or they have finished.
  std::optional<std::size_t> add_task(const Subscribers& subscribers);

  // Takes the sinks that are set aside or have failed out of a task's subscribers.
  void shed(Subscribers& subscribers);
  std::vector<Destination> take_shed();

  // Asks every task to end, so that the subscribers can be divided anew.
  void regroup();
  bool must_regroup();

 private:
  struct Place {
    std::int64_t final_unit = 0;
    bool has_ended = false;
    Subscribers arrivals;
    std::stop_source bell;
  };

  bool is_last(std::size_t task) const;

  std::mutex mutex_;
  std::condition_variable_any handed_over_;
  std::vector<Place> tasks_;
  std::vector<Destination> shed_;
  bool must_regroup_ = false;
  bool is_finished_ = false;
};

}  // namespace penstock::engine
