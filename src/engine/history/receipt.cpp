#include "engine/history/receipt.h"

#include <algorithm>
#include <ranges>

#include <fmt/format.h>

#include "base/text/text.h"

namespace penstock::engine {

using lookup::Interval;
using lookup::Region;

Result<Receipt> Receipt::of(const Cursor& cursor) {
  if (cursor.history.empty()) return Receipt();
  const auto damaged = [] {
    return fail("its record of history is damaged", "start over with --clear-state");
  };
  const auto parts = split(cursor.history, ';');
  const auto head = split(parts.front(), ' ');
  if (head.size() != 3 || !parse_int64(head[1]) || !parse_int64(head[2])) return damaged();
  Receipt receipt{std::string(head[0]), *parse_int64(head[1]), *parse_int64(head[2])};
  for (const std::string_view part : parts | std::views::drop(1)) {
    const auto sides = split(part, ':');
    const auto id = parse_int64(sides.front());
    const auto region = Region::parse(sides.back());
    if (sides.size() != 2 || !id || !region) return damaged();
    receipt.paid[*id] = region->with_blocks(Interval{0, cursor.through.unit});
  }
  return receipt;
}

std::string Receipt::text() const {
  if (paid.empty()) return {};
  std::string text = fmt::format("{} {} {}", lineage, origin, unsure_through);
  for (const auto& [id, region] : paid) text += fmt::format(";{}:{}", id, region.text());
  return text;
}

void Receipt::follow(std::int64_t after, const Serials& serials) {
  for (auto& [id, region] : paid) {
    if (!serials.contains(id)) continue;
    region = region | Region(Interval{1, serials.at(id)}, Interval{std::max(after, origin) + 1});
  }
}

}  // namespace penstock::engine
