#include "evm/chain/trail.h"

#include <algorithm>
#include <charconv>
#include <iterator>
#include <limits>

#include <fmt/format.h>
#include <xxhash.h>

#include "base/text/text.h"

namespace penstock::evm {
namespace {

constexpr std::size_t kDigestDigits = 8;
constexpr std::int64_t kMaxBlock = std::numeric_limits<std::int64_t>::max() / 2;

}  // namespace

Trail::Mark Trail::Mark::of(std::int64_t block, std::string_view hash) {
  return {block, XXH32(hash.data(), hash.size(), 0)};
}

Trail Trail::parse(std::string_view text) {
  Trail trail;
  for (const std::string_view run : split(text, ' ')) {
    const std::size_t colon = run.find(':');
    if (colon == std::string_view::npos) return {};
    std::int64_t block = parse_int64(run.substr(0, colon)).value_or(-1);
    if (block <= (trail.marks_.empty() ? -1 : trail.marks_.back().block) || block > kMaxBlock) {
      return {};
    }
    for (std::size_t at = colon + 1; at < run.size(); at += kDigestDigits) {
      const std::string_view digits = run.substr(at, kDigestDigits);
      Mark& mark = trail.marks_.emplace_back(block++);
      const auto read = std::from_chars(digits.begin(), digits.end(), mark.digest, 16);
      if (digits.size() < kDigestDigits || read.ptr != digits.end()) return {};
    }
  }
  return trail;
}

std::string Trail::text() const {
  std::string text;
  for (std::size_t i = 0; i < marks_.size(); ++i) {
    if (i == 0 || marks_[i - 1].block + 1 != marks_[i].block) {
      fmt::format_to(std::back_inserter(text), "{}{}:", i == 0 ? "" : " ", marks_[i].block);
    }
    fmt::format_to(std::back_inserter(text), "{:08x}", marks_[i].digest);
  }
  return text;
}

void Trail::add(std::int64_t block, std::string_view hash) {
  if (block < 0 || hash.empty()) return;
  const auto place = std::ranges::lower_bound(marks_, block, {}, &Mark::block);
  if (place == marks_.end() || place->block != block) marks_.insert(place, Mark::of(block, hash));
}

std::optional<Trail::Mark> Trail::last_before(std::int64_t block) const {
  const auto end = std::ranges::lower_bound(marks_, block, {}, &Mark::block);
  if (end == marks_.begin()) return std::nullopt;
  return *std::prev(end);
}

Trail Trail::behind(std::int64_t block, std::int64_t final_block, std::size_t most) const {
  Trail kept;
  if (final_block >= block) return kept;
  if (const auto final = last_before(final_block + 1)) kept.marks_.push_back(*final);
  const auto open = std::ranges::upper_bound(marks_, final_block, {}, &Mark::block);
  const auto end = std::ranges::lower_bound(marks_, block, {}, &Mark::block);
  kept.marks_.insert(kept.marks_.end(),
                     end - std::min(end - open, static_cast<std::ptrdiff_t>(most)), end);
  return kept;
}

}  // namespace penstock::evm
