#include "engine/haul.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "base/duration.h"
#include "engine/crew.h"

namespace penstock::engine {
namespace {

constexpr std::chrono::milliseconds kRecoveryCheckInterval{200};

// A rewind is a barrier among a sink's writers, so one that is still under way counts too.
bool is_stuck(const Destination& destination) {
  return std::ranges::any_of(destination.writers, [&](const Destination::Writer& writer) {
    return writer.outlet->is_stuck() ||
           (destination.writers.size() > 1 && writer.outlet->is_rewinding());
  });
}

// Moves the stuck sinks from `load` to `waiting`, and those that have recovered back.
void sort_out(const Haul& haul, Load& load, std::vector<Destination>& waiting) {
  std::vector<Destination> moving = std::exchange(load.destinations, {});
  for (Destination& each : std::exchange(waiting, {})) {
    if (is_stuck(each)) {
      waiting.push_back(std::move(each));
      continue;
    }
    haul.log.info("sink '{}' rejoins {}", each.node->name, haul.source.label());
    load.destinations.push_back(std::move(each));
  }
  for (Destination& each : moving) {
    const bool stays = is_stuck(each);
    if (stays) {
      haul.log.warn("sink '{}' is stuck, so {} goes on without it; it will catch up afterwards",
                    each.node->name, haul.source.label());
    }
    (stays ? waiting : load.destinations).push_back(std::move(each));
  }
}

}  // namespace

Result<> Haul::run(Load load) const {
  const std::stop_token stop = stopping.get_token();
  std::vector<Destination> waiting;
  while (true) {
    std::vector<Load> loads = end == LaneEnd::kWhenLevel ? std::vector{std::move(load)}
                                                         : group_by_distance(std::move(load));
    Convoy convoy(loads);
    std::deque<Lane> lanes;
    Crew crew(stopping);
    for (Load& each : loads) {
      Lane* lane =
          &lanes.emplace_back(plan, source, range, end, std::move(each), convoy, lanes.size(), log);
      crew.start([&, lane] { return lane->run(stop, abort); });
    }
    while (!waiting.empty() && !convoy.is_disbanded() && sleep_for(kRecoveryCheckInterval, stop)) {
      if (!std::ranges::all_of(waiting, is_stuck)) convoy.disband();
    }
    TRY(crew.join());
    if (stop.stop_requested()) return stopped();
    if (!convoy.is_disbanded()) return {};

    load = {};
    for (Lane& lane : lanes) load.add(lane.unload());
    sort_out(*this, load, waiting);
  }
}

}  // namespace penstock::engine
