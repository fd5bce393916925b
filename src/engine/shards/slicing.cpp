#include "engine/shards/slicing.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "engine/plan/column_facts.h"

namespace penstock::engine {
namespace {

constexpr std::int64_t kLastBlock = std::int64_t{1} << 62U;

Result<Blocks> range_of(const SourceNode& node) {
  const SourceShape& shape = node.source->shape();
  if (!shape.has_blocks) {
    return fail(fmt::format("{} has no blocks that shards could divide", node.label()),
                "run it without --shard: copies of a `kafka` source share its partitions, and "
                "files can be divided among pipelines");
  }
  if (node.range.last_unit.value_or(INT64_MAX) > kLastBlock) {
    return fail(
        fmt::format("{} has no last block, so each shard would divide another range", node.label()),
        "give it `end_block`");
  }
  return Blocks{std::max(node.range.first_unit.value_or(0), shape.range.first_unit.value_or(0)),
                *node.range.last_unit};
}

Result<> check_table(const Plan& plan, const TableNode& table) {
  if (table.table->backfill() != nullptr) {
    return fail(
        fmt::format("{} has `backfill: true`, which shards cannot divide", table.table->label()),
        "take `backfill` out, and start the job at the history's first block");
  }
  if (table.upstream.empty()) return {};
  const auto checks_it = [&](const SinkNode& sink) { return sink.checked.contains(table.name); };
  if (std::ranges::none_of(plan.sinks, checks_it)) {
    return fail(fmt::format("{} is filled by the pipeline, and has one position for all blocks",
                            table.table->label()),
                "fill it in a job of its own, without --shard");
  }
  const std::string reason = fmt::format(
      "{} is filled and checked by the pipeline, so a shard would miss the keys of earlier blocks",
      table.table->label());
  if (table.table->options().visible_from == lookup::VisibleFrom::kNextRow) {
    return fail(reason, "`visible_from: next_row` needs the blocks in order; run without --shard");
  }
  return fail(reason,
              "fill it in a first job without --shard, then run the shards with its `sql` taken "
              "out; its keys then count for every block, also before the one that gave them");
}

bool key_tells_block(const Plan& plan, const SinkNode& sink, Among blocks) {
  const std::vector<std::string> key = sink.sink->key();
  const std::set<std::string> columns = block_columns_of(plan, sink.from, blocks);
  return key.empty() || std::ranges::find_first_of(key, columns) != key.end();
}

Result<> check_key(const Plan& plan, const SinkNode& sink) {
  if (sink.sink->overwriting().adds_up)
    return fail("--shard cannot divide a sink that keeps totals", "run the job without --shard");
  if (key_tells_block(plan, sink, Among::kOneChain)) return {};
  return fail(fmt::format("several blocks may write one value of its key ({}), so the row that "
                          "stays would depend on which shard comes last",
                          fmt::join(sink.sink->key(), ", ")),
              "add the dataset's `id` or block number to the key, and take each value's newest row "
              "in a view; or run without --shard");
}

Result<> check_overlapping(const Slice& slice, const OverlappingShards& overlapping) {
  if (overlapping.positions.empty()) return {};
  const auto other = TRY(Slice::from_name(overlapping.positions.front().shard));
  if (!other) {
    return fail("it has the position of a run without --shard, whose rows shards could double",
                fmt::format("go on without --shard; to add other blocks, give the shards' pipeline "
                            "another name; to start over, {}",
                            overlapping.way_to_start_over));
  }
  return fail(fmt::format("it has the positions of {}, and this is one of {}",
                          other->describe_job(), slice.describe_job()),
              fmt::format("keep that number and range; to add other blocks, give the pipeline "
                          "another name; to start over, {}",
                          overlapping.way_to_start_over));
}

// It judges the whole job, so that no shard stores a position in a range that has to change.
Result<> check_finality(const Plan& plan, const Slice& slice, const SinkNode& sink,
                        const OverlappingShards& overlapping, const std::string& source,
                        std::int64_t final_block) {
  const Blocks& job = slice.job.at(source);
  if (job.last <= final_block) return {};
  const std::string end_earlier =
      fmt::format("end the job at block {} or before, and leave the rest to a stream", final_block);
  if (!overlapping.can_undo) {
    return fail(fmt::format("block {} of source '{}' is not final, and a stream "
                            "could not take back what a shard sends of it",
                            job.last, source),
                end_earlier);
  }
  // Two shards that wrote one key would each undo the other's row.
  Slice last = slice;
  last.index = std::min(slice.count - 1, job.last - job.first);
  const bool meet_when_final = last.index == 0 || last.blocks_of(source).first - 1 <= final_block;
  if (meet_when_final || key_tells_block(plan, sink, Among::kAllForks)) return {};
  return fail(fmt::format("its key ({}) is that of a transaction, which a reorg could move to "
                          "another shard: slices of source '{}' meet above the last final block",
                          fmt::join(sink.sink->key(), ", "), source),
              "add `block_hash` to the key, or " + end_earlier);
}

}  // namespace

Result<Slice> narrow_to_shard(Plan& plan, std::string_view flag, const Environment& environment) {
  Slice slice = TRY(Slice::from_flag(flag, environment));
  if (!plan.job) {
    return fail(fmt::format("--shard divides a job, and pipeline '{}' is a stream", plan.name),
                "add `job: true`, and `end_block` to each source");
  }
  for (const SourceNode& source : plan.sources) slice.job[source.name] = TRY(range_of(source));
  for (const TableNode& table : plan.tables) TRY(check_table(plan, table));
  for (const SinkNode& sink : plan.sinks) {
    TRY(during(check_key(plan, sink), [&] { return fmt::format("sink '{}'", sink.name); }));
  }

  for (SourceNode& source : plan.sources) {
    const auto [first, last] = slice.blocks_of(source.name);
    source.range = {first, last};
  }
  for (SinkNode& node : plan.sinks) {
    plan.undivided_sinks.push_back(std::exchange(node.sink, node.sink->for_shard({slice.name()})));
  }
  plan.slice = slice;
  return slice;
}

std::string describe_shard(const Slice& slice) {
  std::vector<std::string> parts;
  for (const auto& entry : slice.job) {
    const Blocks blocks = slice.blocks_of(entry.first);
    parts.push_back(blocks.empty() ? fmt::format("no block of '{}'", entry.first)
                                   : fmt::format("blocks {} to {} of '{}'", blocks.first,
                                                 blocks.last, entry.first));
  }
  return fmt::format("shard {}/{} has {}", slice.index, slice.count, fmt::join(parts, " and "));
}

Result<> check_slice(const Plan& plan, const SinkNode& sink, const BoundsBySource& all_bounds,
                     std::stop_token stop) {
  if (!plan.slice) return {};
  // An existing table may have given the sink a key.
  TRY(check_key(plan, sink));
  const OverlappingShards overlapping = TRY(sink.sink->overlapping(stop));
  TRY(check_overlapping(*plan.slice, overlapping));
  for (const auto& [source, bounds] : all_bounds) {
    if (!sink.upstream.contains(source)) continue;
    TRY(check_finality(plan, *plan.slice, sink, overlapping, source, bounds.final_unit));
  }
  return {};
}

}  // namespace penstock::engine
