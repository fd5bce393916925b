#include "lookup/backfill/intervals.h"

#include <algorithm>
#include <iterator>

#include <fmt/format.h>

#include "base/text/text.h"

namespace penstock::lookup {

Intervals::Intervals(Interval interval) {
  interval = {std::max<std::int64_t>(interval.first, 0),
              std::min(interval.last, Interval::kEndless)};
  if (!interval.empty()) edges_ = {interval.first, interval.last + 1};
}

std::optional<Intervals> Intervals::parse(std::string_view text) {
  Intervals parsed;
  if (text == "{}") return parsed;
  if (!text.starts_with('{') || !text.ends_with('}')) return std::nullopt;
  for (std::string_view edge : split(text.substr(1, text.size() - 2), ',')) {
    const bool opens = parsed.edges_.size() % 2 == 0;
    if (!(opens ? edge.starts_with('[') : edge.ends_with(')'))) return std::nullopt;
    edge = edge.substr(opens ? 1 : 0, edge.size() - 1);
    const auto number = !opens && edge.empty() ? Interval::kEndless + 1 : parse_int64(edge);
    if (!number || *number <= (parsed.empty() ? -1 : parsed.edges_.back()) ||
        *number > Interval::kEndless + 1) {
      return std::nullopt;
    }
    parsed.edges_.push_back(*number);
  }
  if (parsed.edges_.size() % 2 != 0) return std::nullopt;
  return parsed;
}

std::string Intervals::text() const {
  std::string text;
  for (const auto [first, last] : parts()) {
    text += fmt::format("{}[{},{})", text.empty() ? "" : ",", first,
                        last == Interval::kEndless ? "" : std::to_string(last + 1));
  }
  return '{' + text + '}';
}

bool Intervals::contains(std::int64_t number) const {
  return (std::ranges::upper_bound(edges_, number) - edges_.begin()) % 2 == 1;
}

std::int64_t Intervals::count() const {
  std::int64_t count = 0;
  for (const auto [first, last] : parts()) count += last - first + 1;
  return count;
}

Interval Intervals::hull() const {
  return empty() ? Interval{0, -1} : Interval{edges_.front(), edges_.back() - 1};
}

std::vector<Interval> Intervals::parts() const {
  std::vector<Interval> parts;
  for (std::size_t i = 0; i < edges_.size(); i += 2)
    parts.push_back({edges_[i], edges_[i + 1] - 1});
  return parts;
}

Intervals Intervals::operator|(const Intervals& other) const {
  return combined(other, std::logical_or());
}

Intervals Intervals::operator&(const Intervals& other) const {
  return combined(other, std::logical_and());
}

Intervals Intervals::operator-(const Intervals& other) const {
  return combined(other, [](bool own, bool others) { return own && !others; });
}

Intervals Intervals::combined(const Intervals& other,
                              const std::function<bool(bool, bool)>& keeps) const {
  std::vector<std::int64_t> edges;
  std::ranges::set_union(edges_, other.edges_, std::back_inserter(edges));
  Intervals result;
  for (const std::int64_t edge : edges) {
    const bool is_inside = result.edges_.size() % 2 == 1;
    if (keeps(contains(edge), other.contains(edge)) != is_inside) result.edges_.push_back(edge);
  }
  return result;
}

}  // namespace penstock::lookup
