#include "engine/start/rerouting.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "base/retry.h"
#include "connector/streams.h"

namespace penstock::engine {
namespace {

// A reorg while their history is levelled may part them again.
constexpr int kMostLevellingRounds = 5;

Routing wanted_routing(const SinkNode& node, const Log& log) {
  Routing wanted{node.writers, node.sink->key()};
  // After a kill, a row that is computed again could go to another writer than before.
  if (const auto call = volatile_call_in_key(node); call && std::exchange(wanted.writers, 1) > 1) {
    log.warn("{} has one writer whatever `parallelism` says, since its key is made by {}",
             node.label(), *call);
  }
  if (node.sink->needs_one_writer() && std::exchange(wanted.writers, 1) > 1)
    log.info("{} has one writer, since its rows cannot be divided by their key", node.label());
  return wanted;
}

bool has_writers_apart(const ActiveSink& sink) {
  const auto& writers = sink.state.writers;
  return std::ranges::any_of(writers.front(), [&](const auto& entry) {
    return sink.node->upstream.contains(entry.first) &&
           !std::ranges::all_of(writers, [&](const Checkpoint& writer) {
             return writer.contains(entry.first) &&
                    same_place(writer.at(entry.first), entry.second);
           });
  });
}

// They can still differ in a stream that the pipeline no longer reads.
Result<Checkpoint> common_checkpoint(const ActiveSink& sink) {
  Checkpoint common = sink.state.writers.front();
  for (auto& [stream, cursor] : common) {
    for (const Checkpoint& writer : sink.state.writers) {
      const auto own = writer.find(stream);
      if (own == writer.end() || own->second.through != cursor.through) {
        return fail(fmt::format("{}: its writers stopped at different places in source '{}', which "
                                "no longer feeds it",
                                sink.node->label(), stream),
                    "change `parallelism` and the sources in two separate runs");
      }
      cursor.final_through = std::max(cursor.final_through, own->second.final_through);
    }
  }
  return common;
}

}  // namespace

Result<> reroute(ActiveSink& sink, const std::function<Result<>()>& level_writers, const Log& log,
                 std::stop_token stop) {
  const SinkNode& node = *sink.node;
  const Routing wanted = wanted_routing(node, log);
  if (sink.state.routing == wanted) return {};
  auto& writers = sink.state.writers;
  bool differ = std::ranges::adjacent_find(writers, std::ranges::not_equal_to{}) != writers.end();
  for (int round = 0; differ && round < kMostLevellingRounds; ++round) {
    log.info("{}: bringing its {} writers to the same block", node.label(), writers.size());
    TRY(level_writers());
    differ = has_writers_apart(sink);
  }
  const Checkpoint common = TRY(common_checkpoint(sink));
  writers.assign(wanted.writers, common);
  sink.state.routing = wanted;
  return retry(node.label(), log, stop, [&] { return node.sink->store(sink.state, stop); });
}

}  // namespace penstock::engine
