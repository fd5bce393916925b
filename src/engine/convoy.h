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

#include "engine/plan.h"
#include "engine/population.h"
#include "engine/routing.h"
#include "engine/writer_set.h"
#include "lookup/replay.h"

namespace penstock::engine {

// Readers this many units apart or less become one.
inline constexpr std::int64_t kMostUnitsBehindToShare = 1000;

// A sink as a lane sees it.
struct Destination {
  struct Writer {
    Outlet* outlet;
    Cursor cursor;  // How far the lane's stream has been sent to it.
  };

  const SinkNode* node;
  Routing routing;
  Position origin;  // It gets no row from before it began, even after a rewind.
  std::vector<Writer> writers;
  std::shared_ptr<WriterSet> set;  // It owns the outlets.
  bool is_set_aside = false;       // The lane has stopped sending to it.

  static Destination of(std::shared_ptr<WriterSet> set, const std::string& stream);
  bool stands_at(const Cursor& cursor) const;
};

// Where a lane is at work, and so who is held up if it fails.
struct Step {
  std::string node;
  Cursor from;
};

struct Failure {
  Step step;
  Error error;
};

// What a lane reads for.
struct Load {
  std::vector<Destination> destinations;
  std::vector<Population*> populations;
  std::map<std::string, lookup::Replay> replays;  // By table.

  void add(Load other);
  bool empty() const { return destinations.empty() && populations.empty(); }
  // The distinct places of all its cursors, hindmost first.
  std::vector<Cursor> cursors() const;
  // The last unit that is final for all of it.
  std::int64_t final_unit() const;
};

// How final a place is may differ between two cursors that name it.
inline bool same_place(const Cursor& left, const Cursor& right) {
  return left.through == right.through && left.anchor == right.anchor;
}

// Divides one source's load into groups close enough to share a reader, the foremost first. Nothing
// is in a group ahead of a table that it checks.
std::vector<Load> group_by_distance(Load all);

// The lanes of one source, numbered from the front. A lane reads only what is final for those ahead
// of it, and then hands its load to the next. So only the front lane meets reorganisations, and no
// row is checked against a table that has not reached it or has followed another fork.
class Convoy {
 public:
  explicit Convoy(const std::vector<Load>& loads);

  void report(std::size_t lane, const Load& load);
  // The last unit that the lane may read; empty for the front lane.
  std::optional<std::int64_t> limit(std::size_t lane);
  // The lane then ends.
  void hand_over(std::size_t lane, Load load);

  // Adds to `load` what was handed to the lane. The token is stopped when there is more.
  std::stop_token receive(std::size_t lane, Load& load);
  // Waits until there is something to receive. False if no lane is left behind it.
  Result<bool> wait_for_load(std::size_t lane, std::stop_token stop);
  bool has_lane_behind(std::size_t lane);
  // Adds a lane behind the others and gives its number, unless one of them is far behind `load` or
  // they have finished.
  std::optional<std::size_t> add_lane(const Load& load);

  // Takes the sinks that are set aside or have failed out of a lane's load.
  void shed(Load& load);
  std::vector<Destination> take_shed();

  // Asks every lane to end, so that the load can be divided anew.
  void disband();
  bool is_disbanded();

 private:
  struct Place {
    std::int64_t final_unit = 0;
    bool has_ended = false;
    Load arrivals;
    std::stop_source bell;
  };

  bool is_last(std::size_t lane) const;

  std::mutex mutex_;
  std::condition_variable_any handed_over_;
  std::vector<Place> lanes_;
  std::vector<Destination> shed_;
  bool is_disbanded_ = false;
  bool is_finished_ = false;
};

}  // namespace penstock::engine
