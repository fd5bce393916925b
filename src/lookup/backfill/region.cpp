#include "lookup/backfill/region.h"

#include <algorithm>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "base/text/text.h"

namespace penstock::lookup {

Region::Region(const Intervals& serials, const Intervals& blocks) {
  for (const Interval part : serials.parts()) append({part, blocks});
}

std::optional<Region> Region::parse(std::string_view text) {
  Region parsed;
  if (text.empty()) return parsed;
  for (const std::string_view strip : split(text, ' ')) {
    const std::size_t brace = std::min(strip.find('{'), strip.size());
    const auto ends = split(strip.substr(0, brace), '-');
    auto blocks = Intervals::parse(strip.substr(brace));
    if (ends.size() != 2 || !blocks) return std::nullopt;
    const Interval serials{parse_int64(ends[0]).value_or(-1), parse_int64(ends[1]).value_or(-1)};
    if (serials.empty() || serials.last > Interval::kEndless ||
        serials.first <= (parsed.empty() ? -1 : parsed.strips_.back().serials.last)) {
      return std::nullopt;
    }
    parsed.append({serials, *std::move(blocks)});
  }
  return parsed;
}

std::string Region::text() const {
  std::string text;
  for (const auto& [serials, blocks] : strips_) {
    text += fmt::format("{}{}-{}{}", text.empty() ? "" : " ", serials.first, serials.last,
                        blocks.text());
  }
  return text;
}

const Intervals& Region::blocks_of(std::int64_t serial) const {
  static const Intervals none;
  const auto found = std::ranges::lower_bound(
      strips_, serial, {}, [](const Strip& strip) { return strip.serials.last; });
  return found != strips_.end() && found->serials.first <= serial ? found->blocks : none;
}

Intervals Region::serials() const {
  Intervals all;
  for (const Strip& strip : strips_) all = all | strip.serials;
  return all;
}

Intervals Region::blocks() const {
  Intervals all;
  for (const Strip& strip : strips_) all = all | strip.blocks;
  return all;
}

Region Region::combined(const Region& other, const Operation& operation) const {
  std::set<std::int64_t> edges;
  for (const Region* each : {this, &other}) {
    for (const Strip& strip : each->strips_)
      edges.insert({strip.serials.first, strip.serials.last + 1});
  }
  Region result;
  std::optional<std::int64_t> first;
  for (const std::int64_t edge : edges) {
    if (first)
      result.append({{*first, edge - 1}, operation(blocks_of(*first), other.blocks_of(*first))});
    first = edge;
  }
  return result;
}

void Region::append(Strip strip) {
  if (strip.blocks.empty()) return;
  if (!empty() && strips_.back().serials.last + 1 == strip.serials.first &&
      strips_.back().blocks == strip.blocks) {
    strips_.back().serials.last = strip.serials.last;
  } else {
    strips_.push_back(std::move(strip));
  }
}

}  // namespace penstock::lookup
