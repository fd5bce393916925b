#include "connector/streams.h"

#include <algorithm>
#include <ranges>

#include <fmt/format.h>

namespace penstock::inline connector {
namespace {

constexpr std::string_view kEndOfShards = " (end of shards)";
constexpr std::string_view kCleared = " (before clearing ";

}  // namespace

std::string end_of_shards_in(const std::string& source) {
  return source + std::string(kEndOfShards);
}

std::string new_cleared_stream(const std::string& source, const Checkpoint& taken) {
  for (int number = 1;; ++number) {
    std::string name = fmt::format("{}{}{})", source, kCleared, number);
    if (!taken.contains(name)) return name;
  }
}

bool is_cleared(std::string_view stream) { return stream.contains(kCleared); }

std::string source_of(std::string_view stream) {
  return std::string(stream.substr(0, std::min(stream.find(kCleared), stream.find(kEndOfShards))));
}

bool has_begun(const Checkpoint& checkpoint) {
  return !std::ranges::all_of(std::views::keys(checkpoint), is_cleared);
}

void keep_earliest(Checkpoint& earliest, const Checkpoint& candidates) {
  for (const auto& [stream, cursor] : candidates) {
    const auto [kept, added] = earliest.emplace(stream, cursor);
    if (cursor.through < kept->second.through) kept->second = cursor;
  }
}

void keep_furthest(Checkpoint& furthest, const SinkState& state) {
  for (const Checkpoint& writer : state.writers) {
    for (auto [stream, cursor] : writer) {
      if (state.origin.contains(stream)) cursor.identity = state.origin.at(stream).identity;
      const auto [kept, added] = furthest.emplace(stream, cursor);
      if (kept->second.through < cursor.through) kept->second = cursor;
    }
  }
}

}  // namespace penstock::inline connector
