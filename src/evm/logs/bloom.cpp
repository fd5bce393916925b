#include "evm/logs/bloom.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <unordered_set>

#include "base/text/hex.h"

namespace penstock::evm {
namespace {

constexpr unsigned kBloomBits = 2048;

// The low 11 bits of each of the first three pairs of bytes of the value's hash.
std::array<std::uint16_t, 3> bits_of(const Keccak& keccak, std::string_view value) {
  Hash bytes{};
  const auto own = std::span(bytes).first(std::min((value.size() - 2) / 2, bytes.size()));
  decode_hex(value.substr(2), own);
  const Hash hash = keccak(own);
  std::array<std::uint16_t, 3> bits{};
  for (std::size_t i = 0; i < bits.size(); ++i) {
    bits[i] = static_cast<std::uint16_t>(((256U * hash[2 * i]) + hash[(2 * i) + 1]) % kBloomBits);
  }
  return bits;
}

std::size_t byte_of(unsigned bit) { return (kBloomBits - 1 - bit) / 8; }
unsigned mask_of(unsigned bit) { return 1U << (bit % 8); }

}  // namespace

Bloom parse_bloom(std::string_view text) {
  Bloom bloom{};
  return text.starts_with("0x") && decode_hex(text.substr(2), bloom) ? bloom : Bloom{};
}

bool is_sparse(const Bloom& bloom) {
  unsigned set = 0;
  for (const std::uint8_t byte : bloom) set += std::popcount(byte);
  return set > 0 && set <= kBloomBits / 4;
}

bool explains(const Keccak& keccak, std::span<const EventLog> logs, const Bloom& bloom) {
  Bloom rest = bloom;
  std::unordered_set<std::string_view> seen;
  const auto clear = [&](std::string_view value) {
    if (!seen.insert(value).second) return;
    for (const unsigned bit : bits_of(keccak, value)) rest[byte_of(bit)] &= ~mask_of(bit);
  };
  for (const EventLog& log : logs) {
    clear(log.address);
    std::ranges::for_each(log.topics | std::views::take(log.topic_count), clear);
  }
  return rest == Bloom{};
}

BloomTest::BloomTest(const Keccak& keccak, std::span<const LogFilter> filters) {
  for (const LogFilter& filter : filters) {
    Pattern& pattern = patterns_.emplace_back(BlockSpan{filter.first_block, filter.last_block});
    const auto add = [&](const std::vector<std::string>& values) {
      if (values.empty() || values.size() > kMaxValues) return;
      auto& list = pattern.lists.emplace_back();
      for (const std::string& value : values) list.push_back(bits_of(keccak, value));
    };
    add(filter.addresses);
    std::ranges::for_each(filter.topics, add);
  }
}

bool BloomTest::may_match(const BlockHeader& header) const {
  if (header.is_empty()) return false;
  const auto is_set = [&](unsigned bit) {
    return (header.bloom[byte_of(bit)] & mask_of(bit)) != 0;
  };
  const auto has_value = [&](const Bits& bits) { return std::ranges::all_of(bits, is_set); };
  const auto has_one_of = [&](const auto& list) { return std::ranges::any_of(list, has_value); };
  return std::ranges::any_of(patterns_, [&](const Pattern& pattern) {
    return pattern.blocks.holds(header.number) &&
           (!header.promises_logs() || std::ranges::all_of(pattern.lists, has_one_of));
  });
}

}  // namespace penstock::evm
