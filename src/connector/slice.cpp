#include "connector/slice.h"

#include <algorithm>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <simdjson.h>

#include "base/text/json_object.h"
#include "base/text/text.h"

namespace penstock::inline connector {
namespace {

// Of the name, and of the rule by which blocks are divided.
constexpr std::int64_t kVersion = 1;
constexpr std::string_view kPrefix = "slice ";
constexpr std::string_view kIndexVariable = "JOB_COMPLETION_INDEX";

bool is_in_bounds(const Slice& slice) {
  return slice.index >= 0 && slice.index < slice.count && slice.count <= Slice::kMostShards;
}

std::unexpected<Error> damaged_shard_name() {
  return fail("the stored name of a shard is damaged",
              "restore it from a backup, or delete that shard's position");
}

}  // namespace

Result<Slice> Slice::from_flag(std::string_view text, const Environment& environment) {
  const std::size_t slash = text.find('/');
  const bool has_slash = slash != std::string_view::npos;
  const auto count = parse_int64(has_slash ? text.substr(slash + 1) : text);
  std::string index(has_slash ? text.substr(0, slash) : "");
  std::string origin;
  if (count && index.empty()) {
    const auto variable = environment.get(kIndexVariable);
    if (!variable) {
      return fail(
          fmt::format("--shard {} takes its index from {}, which is not set", text, kIndexVariable),
          "write --shard I/N, such as 0/4, or run it in a Job with `completionMode: Indexed`");
    }
    index = *variable;
    origin = fmt::format(" with {}={}", kIndexVariable, index);
  }
  Slice slice{.index = parse_int64(index).value_or(-1), .count = count.value_or(0)};
  if (is_in_bounds(slice)) return slice;
  return fail(fmt::format("--shard {}{} names no shard", text, origin),
              fmt::format("write I/N, with I from 0 to N - 1 and N from 1 to {}", kMostShards));
}

Result<std::optional<Slice>> Slice::from_name(std::string_view name) {
  if (!name.starts_with(kPrefix)) return std::nullopt;
  simdjson::dom::parser parser;
  const auto stored = parser.parse(simdjson::padded_string(name.substr(kPrefix.size())));
  const auto has = [](const auto& member, auto& value) {
    return member.get(value) == simdjson::SUCCESS;
  };
  std::int64_t version = 0;
  if (!has(stored["version"], version)) return damaged_shard_name();
  if (version != kVersion) {
    return fail("the position of a shard was stored by a newer Penstock", "upgrade Penstock");
  }
  Slice slice;
  simdjson::dom::object sources;
  if (!has(stored["index"], slice.index) || !has(stored["count"], slice.count) ||
      !has(stored["job"], sources) || !is_in_bounds(slice)) {
    return damaged_shard_name();
  }
  for (const auto [source, bounds] : sources) {
    Blocks& blocks = slice.job[std::string(source)];
    if (!has(bounds.at(0), blocks.first) || !has(bounds.at(1), blocks.last))
      return damaged_shard_name();
  }
  return slice;
}

std::string Slice::name() const {
  JsonObject sources;
  for (const auto& [source, blocks] : job) {
    sources.add(source, std::vector{blocks.first, blocks.last});
  }
  JsonObject all;
  all.add("version", kVersion).add("index", index).add("count", count).add("job", sources);
  return std::string(kPrefix) + all.text();
}

// The first shards take one block more than the rest, so any empty slices come last.
Blocks Slice::blocks_of(const std::string& source) const {
  const Blocks& all = job.at(source);
  const std::int64_t size = all.last - all.first + 1;
  const auto start_of = [&](std::int64_t shard) {
    return all.first + (shard * (size / count)) + std::min(shard, size % count);
  };
  return {start_of(index), start_of(index + 1) - 1};
}

std::string Slice::describe_job() const {
  std::vector<std::string> ranges;
  ranges.reserve(job.size());
  for (const auto& [source, blocks] : job) {
    ranges.push_back(fmt::format("{} to {} of '{}'", blocks.first, blocks.last, source));
  }
  return fmt::format("{} shard{} over blocks {}", count, count > 1 ? "s" : "",
                     fmt::join(ranges, " and "));
}

Result<bool> shards_overlap(std::string_view one, std::string_view other) {
  const auto left = TRY(Slice::from_name(one));
  const auto right = TRY(Slice::from_name(other));
  if (left && right) return !left->is_of_same_job(*right);
  return (left && other.empty()) || (right && one.empty());
}

}  // namespace penstock::inline connector
