#include "engine/monitor/progress.h"

#include <algorithm>
#include <utility>

#include "connector/partitions.h"

namespace penstock::engine {
namespace {

std::optional<std::int64_t> committed_by(const SinkNode& sink, const SourceNode& source,
                                         const RunStats::Facts& facts) {
  if (!sink.upstream.contains(source.name) || !facts.sinks.contains(sink.name)) return std::nullopt;
  std::optional<std::int64_t> least;
  for (const WriterStats& writer : facts.sinks.at(sink.name)) {
    const std::int64_t unit = writer.delivered_through(source.name);
    least = std::min(unit, least.value_or(unit));
  }
  return least;
}

}  // namespace

ProgressMeter::Measure ProgressMeter::measure(const SourceNode& source, const SourceNews& news,
                                              const RunStats::Facts& facts) {
  const std::scoped_lock lock(mutex_);
  Clocks& kept = clocks_[source.name];
  Clocks old = std::exchange(kept, {});
  if (!is_partitioned(*source.source)) return measure_run(source, news, facts, old, kept);
  if (facts.phase == State::kStarting) return {};

  // As if the partitions that this process holds were laid end to end, so that their lags add up.
  SourceProgress sum{
      .unit_name = source.source->shape().unit_name, .first = 1, .committed = 0, .newest = 0};
  std::map<std::string, Lag> sinks;
  for (const RunStats::Facts& part : facts.parts) {
    const Measure own = measure_run(source, news, part, old, kept);
    if (!own.source) continue;
    sum.first += own.source->first;
    sum.committed += own.source->committed + 1;
    sum.newest += own.source->newest + 1;
    sum.lag.add(own.source->lag);
    for (const auto& [sink, lag] : own.sinks) sinks[sink].add(lag);
  }
  return {std::move(sum), std::move(sinks)};
}

ProgressMeter::Measure ProgressMeter::measure_run(const SourceNode& source, const SourceNews& news,
                                                  const RunStats::Facts& facts, Clocks& old,
                                                  Clocks& kept) const {
  if (!facts.sources.contains(source.name)) return {};
  const auto& [range, newest_at_start] = facts.sources.at(source.name);
  const auto* observed = dynamic_cast<const ObservedSource*>(source.source.get());
  const auto time_between = [&](std::int64_t first, std::int64_t second) {
    return observed != nullptr ? observed->time_between(first, second) : std::chrono::seconds();
  };
  const std::int64_t head = source.source->newest_unit_seen({}).value_or(newest_at_start);
  SourceProgress progress{.unit_name = source.source->shape().unit_name,
                          .first = range.first_unit.value_or(0),
                          .committed = INT64_MAX,
                          .newest = head,
                          .last = range.last_unit,
                          .waits_for_last = source.range.last_unit.has_value(),
                          .is_complete = facts.phase == State::kCompleted};
  if (source.source->shape().has_blocks)
    progress.finalized = source.source->newest_unit_seen({.is_finalized = true});

  Measure measure;
  for (const SinkNode& sink : plan_.sinks) {
    const auto committed = committed_by(sink, source, facts);
    if (!committed) continue;
    const std::int64_t next = std::max(*committed + 1, progress.first);
    const std::int64_t allowed = source.source->newest_unit_seen(sink.emit).value_or(head);
    const std::int64_t due =
        progress.is_complete ? next - 1 : std::min(allowed, range.last_unit.value_or(allowed));
    const Clocks::key_type key{facts.run, sink.name};
    LagClock& clock = kept[key] = std::move(old[key]);
    const Lag lag{std::max<std::int64_t>(due - next + 1, 0),
                  clock.lag_at({LagClock::Clock::now(), head, due, next}, time_between)};
    measure.sinks[sink.name] = lag;

    if (*committed < progress.committed) progress.emit = sink.emit;
    progress.committed = std::min(progress.committed, *committed);
    if (lag.units > progress.lag.units) {
      progress.costly_units =
          std::clamp<std::int64_t>(news.costly_units - (allowed - due), 0, lag.units);
      progress.time_per_costly_unit = news.time_per_costly_unit;
      progress.standstill = clock.standstill();
    }
    progress.lag.widen_to(lag);
  }
  if (measure.sinks.empty()) return {};
  if (progress.committed >= progress.first) progress.newest = std::max(head, progress.committed);
  measure.source = std::move(progress);
  return measure;
}

}  // namespace penstock::engine
