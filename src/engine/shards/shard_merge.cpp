#include "engine/shards/shard_merge.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "connector/streams.h"

namespace penstock::engine {
namespace {

// "shard 2" or "shards 0, 3"
std::string listed(const std::vector<std::int64_t>& shards) {
  constexpr std::size_t kMostNamed = 20;
  return fmt::format(
      "shard{} {}{}", shards.size() > 1 ? "s" : "",
      fmt::join(shards | std::views::take(kMostNamed), ", "),
      shards.size() > kMostNamed ? fmt::format(" and {} more", shards.size() - kMostNamed) : "");
}

// The stored shards of one job.
class Predecessors {
 public:
  Predecessors(const OverlappingShards& overlapping, Slice job)
      : overlapping_(overlapping), job_(std::move(job)) {}

  Result<> gather() {
    for (const ShardPosition& each : overlapping_.positions) {
      const auto slice = TRY(Slice::from_name(each.shard));
      if (!slice || !slice->is_of_same_job(job_)) {
        return fail("it has the positions of the shards of two jobs",
                    "to start over, " + overlapping_.way_to_start_over);
      }
      if (each.incarnation != overlapping_.positions.front().incarnation) {
        return fail("its table was dropped or replaced after only some of its shards had run",
                    "run every shard of the job again");
      }
      shards_[slice->index] = &each;
      streams_.insert_range(each.state.writers.front() | std::views::keys);
    }
    for (std::int64_t index = 0; index < job_.count; ++index) {
      if (is_finished(index)) continue;
      (shards_.contains(index) ? unfinished_ : missing_).push_back(index);
    }
    return {};
  }

  const SinkState& first() const { return shards_.begin()->second->state; }
  const std::set<std::string>& streams() const { return streams_; }
  const Blocks& blocks_of(const std::string& stream) const { return job_.job.at(stream); }
  const std::vector<std::int64_t>& missing() const { return missing_; }

  std::vector<std::int64_t> unlike_the_first() const {
    std::vector<std::int64_t> unlike;
    for (const auto& [index, shard] : shards_) {
      if (shard->state.definitions != first().definitions) unlike.push_back(index);
    }
    return unlike;
  }

  // For a source that is no longer read, and so cannot say which of its blocks still stand.
  Result<> check_all_final(const std::string& stream) const {
    const auto is_final = [&](const Checkpoint& writer) {
      return writer.at(stream).final_through >= writer.at(stream).through;
    };
    for (const auto& [index, shard] : shards_) {
      if (std::ranges::all_of(shard->state.writers, is_final)) continue;
      return fail(fmt::format("shard {} wrote blocks of source '{}' that were not final, and that "
                              "source no longer feeds it",
                              index, stream),
                  "keep the source in the file for the run that takes over");
    }
    return {};
  }

  // Shards that ran elsewhere cannot be seen, so a start after their end vouches for them.
  Result<> check_finished(const BoundsBySource& all_bounds) const {
    const auto starts_after = [&](const std::string& stream) {
      const auto bounds = all_bounds.find(stream);
      return bounds == all_bounds.end() ||
             (!bounds->second.starts_now &&
              bounds->second.start.through.unit >= blocks_of(stream).last);
    };
    const bool may_be_elsewhere = overlapping_.are_local && unfinished_.empty();
    if (unfinished_.empty() && missing_.empty()) return {};
    if (may_be_elsewhere && std::ranges::all_of(streams(), starts_after)) return {};
    std::vector<std::string> faults;
    if (!unfinished_.empty()) faults.push_back(listed(unfinished_) + " did not finish");
    if (!missing_.empty()) {
      faults.push_back(listed(missing_) +
                       (overlapping_.are_local ? " did not run on this machine" : " did not run"));
    }
    return fail(
        fmt::format("it was begun by {}, and {}", job_.describe_job(), fmt::join(faults, " and ")),
        fmt::format("run the job's file with --shard I/{} for each{}; to start over, {}",
                    job_.count,
                    may_be_elsewhere ? "; if they have finished elsewhere, set `start_at` "
                                       "to the block after the job's last"
                                     : "",
                    overlapping_.way_to_start_over));
  }

  // The end of the unbroken run of blocks that are final and were read on the surviving chain.
  // Shards may have seen different forks of what follows, so that is undone and read again.
  Result<Cursor> last_to_keep(const SourceNode& source, const SourceBounds& bounds,
                              std::stop_token stop) const {
    const std::string& stream = source.name;
    std::int64_t final_block = bounds.final_unit;
    std::int64_t floor = -1;  // Of the last shard that has rows which cannot be undone.
    for (const auto& [index, shard] : shards_) {
      if (!shard->state.origin.contains(stream)) continue;
      TRY(check_same_stream(stream, shard->state.origin.at(stream), bounds.start));
      for (const Checkpoint& writer : shard->state.writers) {
        final_block = std::max(final_block, writer.at(stream).final_through.unit);
      }
      const auto own = shard->floor.find(stream);
      const Blocks blocks = blocks_of(index, stream);
      if (own != shard->floor.end() && !blocks.empty() &&
          own->second.through.unit >= blocks.first) {
        floor = own->second.through.unit;
      }
    }

    Cursor kept = at_block(blocks_of(stream).first - 1, final_block);
    for (const auto& [index, shard] : shards_) {
      const Blocks blocks = blocks_of(index, stream);
      if (blocks.empty()) break;
      const Cursor reached = TRY(surviving(source, shard->state, stop));
      std::int64_t last = reached.through.unit;
      if (last < blocks.last && last < floor) {
        return fail(fmt::format("a reorg of source '{}' orphaned the last blocks of shard {}, and "
                                "later rows can no longer be undone",
                                stream, index),
                    fmt::format("run the job's file with --shard {}/{} again", index, job_.count));
      }
      // Rows that cannot be undone, as in a view, stay although they are not final.
      if (floor <= final_block || floor < blocks.first) last = std::min(last, final_block);
      if (last >= blocks.first) kept = at_block(last, final_block);
      if (kept.through == reached.through) {
        kept.anchor = reached.anchor;
        kept.trail = reached.trail;
      }
      if (last < blocks.last) return kept;
    }
    return missing_.empty() ? kept : at_block(blocks_of(stream).last, final_block);
  }

  static Cursor at_block(std::int64_t block, std::int64_t final_block) {
    return {Position::end_of(block), Position::end_of(std::min(block, final_block))};
  }

 private:
  Blocks blocks_of(std::int64_t index, const std::string& stream) const {
    return Slice{index, job_.count, job_.job}.blocks_of(stream);
  }

  bool is_finished(std::int64_t index) const {
    const auto shard = shards_.find(index);
    return std::ranges::all_of(streams(), [&](const std::string& stream) {
      if (!job_.job.contains(stream)) return false;
      const Blocks blocks = blocks_of(index, stream);
      if (shard == shards_.end()) return blocks.empty();
      return std::ranges::all_of(shard->second->state.writers, [&](const Checkpoint& writer) {
        return writer.contains(stream) &&
               (blocks.empty() || writer.at(stream).through.unit >= blocks.last);
      });
    });
  }

  static Result<Cursor> surviving(const SourceNode& source, const SinkState& shard,
                                  std::stop_token stop) {
    Checkpoint earliest;
    for (const Checkpoint& writer : shard.writers) {
      Cursor cursor = writer.at(source.name);
      if (cursor.final_through < cursor.through)
        cursor = TRY(source.source->surviving(cursor, stop));
      keep_earliest(earliest, {{source.name, cursor}});
    }
    return earliest.at(source.name);
  }

  const OverlappingShards& overlapping_;
  Slice job_;
  std::map<std::int64_t, const ShardPosition*> shards_;
  std::set<std::string> streams_;
  std::vector<std::int64_t> unfinished_;
  std::vector<std::int64_t> missing_;
};

// Rows that are undone must come again.
Result<> check_is_read_again(const SourceNode& source, const Blocks& undone) {
  if (undone.empty() || (source.range.first_unit.value_or(0) <= undone.first &&
                         source.range.last_unit.value_or(INT64_MAX) >= undone.last)) {
    return {};
  }
  return fail(fmt::format("its shards' blocks {} to {} are not known to be final, so they have to "
                          "be read again, but the bounds of {} leave some out",
                          undone.first, undone.last, source.label()),
              "take the bounds on the block out of its `filter` (`start_at` may stay), and end it "
              "no earlier than the shards did");
}

}  // namespace

Result<std::optional<ShardMerge>> plan_merge(const Plan& plan, const SinkNode& sink,
                                             const std::optional<SinkState>& own,
                                             const BoundsBySource& all_bounds, const Log& log,
                                             std::stop_token stop) {
  if (plan.slice || !own || has_begun(own->writers.front())) return std::nullopt;
  const OverlappingShards overlapping = TRY(sink.sink->overlapping(stop));
  if (overlapping.positions.empty()) return std::nullopt;
  const auto job = TRY(Slice::from_name(overlapping.positions.front().shard));
  if (!job) return std::nullopt;
  Predecessors shards(overlapping, *job);
  TRY(shards.gather());
  TRY(shards.check_finished(all_bounds));
  if (!shards.missing().empty()) {
    log.warn("sink '{}': {} did not run on this machine; check that all have finished", sink.name,
             listed(shards.missing()));
  }

  if (const auto unlike = shards.unlike_the_first(); !unlike.empty()) {
    log.warn(
        "sink '{}': {} last ran other SQL or sources than the first did; each slice keeps the rows "
        "that it was given",
        sink.name, listed(unlike));
  }

  SinkState state{.writers = {{}}, .definitions = shards.first().definitions};
  for (const std::string& stream : shards.streams()) {
    const auto [first, last] = shards.blocks_of(stream);
    Cursor& cursor = state.writers.front()[stream] = Predecessors::at_block(last, last);
    state.origin[end_of_shards_in(stream)] = cursor;
    const auto source = std::ranges::find(plan.sources, stream, &SourceNode::name);
    if (source != plan.sources.end() && sink.upstream.contains(stream) &&
        all_bounds.contains(stream)) {
      cursor = TRY(shards.last_to_keep(*source, all_bounds.at(stream), stop));
      TRY(check_is_read_again(*source, {cursor.through.unit + 1, last}));
    } else {
      TRY(shards.check_all_final(stream));
    }
    Cursor& origin = state.origin[stream] =
        Predecessors::at_block(first - 1, cursor.final_through.unit);
    if (shards.first().origin.contains(stream)) {
      origin.identity = shards.first().origin.at(stream).identity;
    }
  }
  return ShardMerge{overlapping.positions, std::move(state)};
}

}  // namespace penstock::engine
