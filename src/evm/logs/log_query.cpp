#include "evm/logs/log_query.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <set>
#include <string>

namespace penstock::evm {
namespace {

using Values = std::vector<std::string>;

// Place 0 holds the addresses, and the topics follow.
template <class Filter>
auto& list_at(Filter& filter, std::size_t place) {
  return place == 0 ? filter.addresses : filter.topics[place - 1];
}

auto places_of(const LogFilter& filter) { return std::views::iota(0UZ, filter.topics.size() + 1); }

std::size_t longest_place(const LogFilter& filter) {
  return std::ranges::max(places_of(filter), {},
                          [&](std::size_t place) { return list_at(filter, place).size(); });
}

bool has_too_many_chunks(const LogFilter& filter, std::size_t max_values) {
  std::size_t count = 1;
  for (const std::size_t place : places_of(filter)) {
    count *= std::max(1UZ, (list_at(filter, place).size() + max_values - 1) / max_values);
    if (count > LogQuery::kMaxChunks) return true;
  }
  return false;
}

// Nodes take a trailing null to mean that a log must have a topic there.
void trim_topics(LogFilter& filter) {
  while (!filter.topics.empty() && filter.topics.back().empty()) filter.topics.pop_back();
}

LogFilter without_long_lists(LogFilter filter, std::size_t max_values) {
  for (const std::size_t place : places_of(filter)) {
    if (list_at(filter, place).size() > max_values) list_at(filter, place).clear();
  }
  trim_topics(filter);
  return filter;
}

std::vector<LogFilter> chunks_of(LogFilter filter, std::size_t max_values) {
  while (has_too_many_chunks(filter, max_values)) list_at(filter, longest_place(filter)).clear();
  trim_topics(filter);

  std::vector<LogFilter> chunks{filter};
  for (const std::size_t place : places_of(filter)) {
    const Values& values = list_at(filter, place);
    if (values.size() <= max_values) continue;
    std::vector<LogFilter> finer;
    for (LogFilter& chunk : chunks) {
      for (const auto part : values | std::views::chunk(max_values)) {
        list_at(chunk, place).assign(part.begin(), part.end());
        finer.push_back(chunk);
      }
    }
    chunks = std::move(finer);
  }
  return chunks;
}

}  // namespace

LogQuery::LogQuery(std::span<const LogFilter> filters, std::size_t max_values) : filters_(filters) {
  for (const auto& filter : filters) {
    chunks_.append_range(chunks_of(filter, max_values));
    LogFilter wider = without_long_lists(filter, max_values);
    if (!std::ranges::contains(for_one_block_, wider)) for_one_block_.push_back(std::move(wider));
  }
}

std::vector<LogQuery::Part> LogQuery::parts_of(BlockSpan blocks) const {
  std::vector<Part> parts;
  for (const auto& chunk : chunks_) {
    const BlockSpan own{std::max(blocks.first, chunk.first_block),
                        std::min(blocks.last, chunk.last_block)};
    if (own.first <= own.last) parts.push_back({&chunk, own});
  }
  return parts;
}

std::vector<Call> LogQuery::calls_for(BlockSpan blocks) const {
  return {std::from_range, parts_of(blocks) | std::views::transform(&Part::call)};
}

std::vector<Call> LogQuery::calls_for(const BlockHeader& block, AskBy by) const {
  std::vector<Call> calls;
  for (const auto& filter : for_one_block_) {
    if (filter.applies_to(block.number) && !block.is_skipped) {
      calls.push_back(logs_of_block(filter, block, by));
    }
  }
  return calls;
}

std::size_t LogQuery::longest_list() const {
  std::size_t longest = 0;
  for (const auto& chunk : chunks_) {
    longest = std::max(longest, list_at(chunk, longest_place(chunk)).size());
  }
  return longest;
}

bool LogQuery::allows(const EventLog& log) const {
  return std::ranges::any_of(filters_, [&](const LogFilter& one) { return one.allows(log); });
}

std::optional<std::int64_t> LogQuery::next_wanted(std::int64_t block) const {
  std::optional<std::int64_t> next;
  for (const auto& filter : filters_) {
    const std::int64_t from = std::max(block, filter.first_block);
    if (from <= filter.last_block) next = std::min(from, next.value_or(from));
  }
  return next;
}

bool LogQuery::wants_every_log_of(std::int64_t block) const {
  return std::ranges::any_of(filters_, [&](const LogFilter& filter) {
    return filter.applies_to(block) && list_at(filter, longest_place(filter)).empty();
  });
}

// Each list counts by its least value, which the nth value added changes one time in n.
std::size_t LogQuery::likeness() const {
  std::set<std::string> sketches;
  for (const auto& filter : filters_) {
    std::string sketch;
    for (const std::size_t place : places_of(filter)) {
      const Values& values = list_at(filter, place);
      sketch += values.empty() ? "," : values.front() + ",";
    }
    sketches.insert(sketch + ";");
  }
  return std::hash<std::string>{}(std::ranges::fold_left(sketches, std::string(), std::plus{}));
}

}  // namespace penstock::evm
