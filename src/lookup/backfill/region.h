#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lookup/backfill/intervals.h"

namespace penstock::lookup {

// A set of pairs of a serial number and a block. A serial stands for one edit of one key, and
// neighbouring serials mostly have the same blocks, so a million keys take a few strips.
class Region {
 public:
  struct Strip {
    Interval serials;
    Intervals blocks;

    bool operator==(const Strip&) const = default;
  };

  Region() = default;
  Region(const Intervals& serials, const Intervals& blocks);

  // Strips with spaces between, each like "1-50{[0,100)}". Empty for anything else.
  static std::optional<Region> parse(std::string_view text);
  std::string text() const;

  bool empty() const { return strips_.empty(); }
  const std::vector<Strip>& strips() const { return strips_; }  // Ascending.
  const Intervals& blocks_of(std::int64_t serial) const;
  Intervals serials() const;
  Intervals blocks() const;

  Region with_serials(const Intervals& serials) const {
    return *this & Region(serials, Interval());
  }
  Region with_blocks(const Intervals& blocks) const { return *this & Region(Interval(), blocks); }

  Region operator|(const Region& other) const { return combined(other, std::bit_or()); }
  Region operator&(const Region& other) const { return combined(other, std::bit_and()); }
  Region operator-(const Region& other) const { return combined(other, std::minus()); }
  bool operator==(const Region&) const = default;

 private:
  using Operation = std::function<Intervals(const Intervals&, const Intervals&)>;

  Region combined(const Region& other, const Operation& operation) const;
  void append(Strip strip);

  std::vector<Strip> strips_;  // None is empty, and two that touch differ.
};

}  // namespace penstock::lookup
