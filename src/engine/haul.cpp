#include "engine/haul.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "base/duration.h"
#include "engine/crew.h"

namespace penstock::engine {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kCheckInterval{200};
// Another source may keep a queue full for hours.
constexpr std::chrono::seconds kLongestWaitForBacklog{60};

// A rewind is a barrier among a sink's writers, so one that is still under way counts too. So does
// a backlog, or a slow sink would leave and rejoin at every commit.
bool is_busy(const Destination& destination, bool backlog_counts) {
  return std::ranges::any_of(destination.writers, [&](const Destination::Writer& writer) {
    return writer.outlet->is_stuck() || (backlog_counts && writer.outlet->has_backlog()) ||
           (destination.writers.size() > 1 && writer.outlet->is_rewinding());
  });
}

// Whether a sink or a table cannot get its rows without `node`.
template <class Consumer>
bool needs(const Plan& plan, const Consumer& consumer, const std::string& node) {
  const auto fills_a_checked = [&](const TableNode& table) {
    return consumer.checked.contains(table.name) && table.upstream.contains(node);
  };
  return consumer.upstream.contains(node) || consumer.checked.contains(node) ||
         std::ranges::any_of(plan.tables, fills_a_checked);
}

class Reading {
 public:
  explicit Reading(const Haul& haul)
      : haul_(haul), stop_(haul.stopping.get_token()), load_{.populations = haul.populations} {}

  Result<> run() {
    while (TRY(read_as_one_convoy())) {
    }
    return {};
  }

 private:
  // True if the load is to be divided anew.
  Result<bool> read_as_one_convoy() {
    load_.add(returning());
    std::vector<Load> loads = haul_.end == LaneEnd::kWhenLevel && !load_.empty()
                                  ? std::vector{std::exchange(load_, {})}
                                  : group_by_distance(std::exchange(load_, {}));
    Convoy convoy(loads);
    std::deque<Lane> lanes;
    Crew crew(haul_.stopping);
    const auto start = [&](Load load) {
      Lane* lane = &lanes.emplace_back(haul_.plan, haul_.source, haul_.range, haul_.end,
                                       std::move(load), convoy, lanes.size(), haul_.log);
      crew.start([this, lane] { return lane->run(stop_, haul_.abort); });
    };
    for (Load& each : loads) start(std::move(each));

    for (;;) {
      const bool is_idle = crew.wait_until(Clock::now() + kCheckInterval, stop_);
      if (stop_.stop_requested() || convoy.is_disbanded()) break;
      set_aside(convoy.take_shed());
      load_ = returning();
      if (load_.empty()) {
        if (is_idle && (!expects_more() || !sleep_for(kCheckInterval, stop_))) break;
      } else if (std::exchange(has_ended_, false) && !haul_.unfinished.resume_one()) {
        return fail(fmt::format("a sink failed on the last rows of {}", haul_.source.label()),
                    "run the pipeline again");
      } else if (load_.populations.empty() && convoy.add_lane(load_)) {
        start(std::exchange(load_, {}));
      } else {
        convoy.disband();
      }
    }
    TRY(crew.join());
    if (stop_.stop_requested()) return stopped();
    if (!convoy.is_disbanded()) return false;

    for (Lane& lane : lanes) load_.add(lane.unload());
    for (const Lane& lane : lanes) {
      if (lane.failure()) TRY(hold_those_behind(*lane.failure()));
    }
    convoy.shed(load_);
    set_aside(convoy.take_shed());
    return true;
  }

  // With no lane at work.
  bool expects_more() {
    if (!waiting_.empty() || haul_.end != LaneEnd::kNever) return !waiting_.empty();
    const auto is_held = [](const RunningSink* sink) {
      return sink->writers()->has_failed() || sink->failure();
    };
    if (std::ranges::none_of(haul_.sinks, is_held) && !std::exchange(has_ended_, true))
      haul_.unfinished.end_one();
    return haul_.unfinished.any();
  }

  void set_aside(std::vector<Destination> destinations) {
    for (Destination& each : destinations) {
      if (each.set->has_failed()) continue;
      haul_.log.warn("{} is stuck, so {} goes on without it; it will catch up afterwards",
                     each.node->label(), haul_.source.label());
      each.is_set_aside = false;
      last_set_aside_ = Clock::now();
      waiting_.push_back(std::move(each));
    }
  }

  // The sinks that have been opened or have recovered, and the failed tables that they check.
  Load returning() {
    Load back;
    for (RunningSink* sink : haul_.sinks) {
      auto writers = sink->writers();
      if (std::exchange(admitted_[sink], writers) == writers || writers->has_failed()) continue;
      back.destinations.push_back(Destination::of(std::move(writers), haul_.source.name));
    }
    for (Destination& each : std::exchange(waiting_, {})) {
      if (each.set->has_failed()) continue;
      const bool stays = is_busy(each, Clock::now() - last_set_aside_ < kLongestWaitForBacklog);
      if (!stays) haul_.log.info("{} rejoins {}", each.node->label(), haul_.source.label());
      (stays ? waiting_ : back.destinations).push_back(std::move(each));
    }
    for (Population* table : std::exchange(failed_tables_, {})) {
      const auto checks_it = [&](const Destination& each) {
        return each.node->checked.contains(table->node().name);
      };
      const bool is_wanted = std::ranges::any_of(back.destinations, checks_it);
      (is_wanted ? back.populations : failed_tables_).push_back(table);
    }
    return back;
  }

  // Fails if there is no sink to hold, whose next try would also be one of the failed step.
  Result<> hold_those_behind(const Failure& failure) {
    const auto& [node, from] = failure.step;
    std::set<std::string> stalled;
    for (const Population* each : load_.populations) {
      const TableNode& table = each->node();
      if (same_place(each->cursor(), from) &&
          (table.name == node || needs(haul_.plan, table, node))) {
        stalled.insert(table.name);
      }
    }
    const auto checks_stalled = [&](const auto& consumer) {
      return std::ranges::find_first_of(consumer.checked, stalled) != consumer.checked.end();
    };
    for (Population* each : std::exchange(load_.populations, {})) {
      const std::string& name = each->node().name;
      const bool stalls = stalled.contains(name) || checks_stalled(each->node());
      const auto checks_it = [&](const RunningSink* sink) {
        return sink->node().checked.contains(name);
      };
      if (stalls && std::ranges::none_of(haul_.sinks, checks_it))
        return std::unexpected(failure.error);
      (stalls ? failed_tables_ : load_.populations).push_back(each);
    }
    bool is_placed = !stalled.empty();
    for (const Destination& each : load_.destinations) {
      if (checks_stalled(*each.node) ||
          (each.stands_at(from) && needs(haul_.plan, *each.node, node))) {
        each.set->fail(failure.error);
        is_placed = true;
      }
    }
    return is_placed ? Result<>() : std::unexpected(failure.error);
  }

  const Haul& haul_;
  std::stop_token stop_;
  Load load_;                         // What is to be read, and is in no lane.
  std::vector<Destination> waiting_;  // Stuck.
  Clock::time_point last_set_aside_;
  bool has_ended_ = false;
  std::vector<Population*> failed_tables_;
  std::map<const RunningSink*, std::shared_ptr<WriterSet>> admitted_;
};

}  // namespace

Result<> Haul::run() const { return Reading(*this).run(); }

}  // namespace penstock::engine
