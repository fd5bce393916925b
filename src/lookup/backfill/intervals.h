#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace penstock::lookup {

// Inclusive. Empty if `last` is below `first`.
struct Interval {
  static constexpr std::int64_t kEndless = std::int64_t{1} << 62U;

  std::int64_t first = 0;
  std::int64_t last = kEndless;

  bool empty() const { return last < first; }
  bool operator==(const Interval&) const = default;
};

// A set of numbers from 0 to Interval::kEndless.
class Intervals {
 public:
  Intervals() = default;
  Intervals(Interval interval);

  // As Postgres writes a multirange: "{[1,5),[7,)}". Empty for anything else.
  static std::optional<Intervals> parse(std::string_view text);
  std::string text() const;

  bool empty() const { return edges_.empty(); }
  bool contains(std::int64_t number) const;
  std::int64_t count() const;
  Interval hull() const;
  std::vector<Interval> parts() const;  // Ascending, with gaps between them.

  Intervals operator|(const Intervals& other) const;
  Intervals operator&(const Intervals& other) const;
  Intervals operator-(const Intervals& other) const;
  bool operator==(const Intervals&) const = default;

 private:
  Intervals combined(const Intervals& other, const std::function<bool(bool, bool)>& keeps) const;

  std::vector<std::int64_t>
      edges_;  // Ascending: a first number inside, a first outside, and so on.
};

}  // namespace penstock::lookup
