#include <gtest/gtest.h>

#include "evm/cache/packed_logs.h"
#include "evm/cache/pieces.h"
#include "evm/cache/scope.h"
#include "support/check.h"

namespace penstock::evm {
namespace {

// Mostly hex, but also of an odd length or not hex at all.
std::string any_hex_text() {
  return *rc::gen::element<std::string>("0x", "0x", "0x", "") +
         std::string(*rc::gen::element(0, 0, 7, 8, 24, 64, 72), '0') +
         *rc::gen::container<std::string>(rc::gen::weightedElement<char>(
             {{20, '0'}, {20, '9'}, {20, 'a'}, {20, 'f'}, {1, 'z'}}));
}

std::vector<std::string> any_small_list() {
  const auto values =
      *rc::gen::resize(2, rc::gen::container<std::set<std::string>>(
                              rc::gen::element<std::string>("0xaa", "0xbb", "0xcc")));
  return {values.begin(), values.end()};
}

LogTable any_filtered_table() {
  LogTable table{.filters = {}};
  for (int left = *rc::gen::inRange(0, 3); left >= 0; --left) {
    LogFilter& filter = table.filters.emplace_back(any_small_list());
    for (int topics = *rc::gen::inRange(0, 3); topics > 0; --topics)
      filter.topics.push_back(any_small_list());
    filter.first_block = *rc::gen::element(0, 0, 1, 2);
    filter.last_block = *rc::gen::element(1, 2, 3, 3);
  }
  return table;
}

TEST(CachePieces, LogsComeBackAsTheyWere) {
  test::for_all([] {
    std::deque<std::string> texts;
    const auto text = [&]() -> std::string_view {
      const bool repeats = !texts.empty() && *rc::gen::arbitrary<bool>();
      return texts.emplace_back(repeats ? *rc::gen::elementOf(texts) : any_hex_text());
    };
    std::vector<EventLog> logs;
    EventLog log;
    for (int left = *rc::gen::inRange(0, 8); left > 0; --left) {
      if (logs.empty() || *rc::gen::arbitrary<bool>()) {
        ++log.block_number;
        log.block_timestamp = *rc::gen::arbitrary<std::int64_t>();
        log.block_hash = text();
      }
      log.log_index = *rc::gen::arbitrary<std::int64_t>();
      log.transaction_index = *rc::gen::arbitrary<std::int64_t>();
      log.transaction_hash = text();
      log.address = text();
      log.data = text();
      log.topics = {};
      log.topic_count = *rc::gen::inRange<std::size_t>(0, kMaxTopics + 1);
      for (std::size_t i = 0; i < log.topic_count; ++i) log.topics[i] = text();
      logs.push_back(log);
    }
    std::string packed;
    std::string rest;
    const std::size_t first = *rc::gen::inRange(0UZ, logs.size() + 1);
    pack_logs(std::span(logs).first(first), packed);
    pack_logs(std::span(logs).subspan(first), rest);
    packed += rest;
    std::pmr::monotonic_buffer_resource store;
    const bool are_equal = test::must(unpack_logs(packed, store)) == logs;
    RC_ASSERT(are_equal);
  });
}

TEST(CachePieces, AnyBytesAreReadWithinTheirBounds) {
  test::for_all([](const std::string& bytes) {
    std::pmr::monotonic_buffer_resource store;
    for (const EventLog& log : unpack_logs(bytes, store).value_or(std::vector<EventLog>()))
      RC_ASSERT(log.data.size() <= kWordChars + (2 * bytes.size()));
    for (const Piece& piece : unpack_pieces(bytes).value_or(std::vector<Piece>()))
      RC_ASSERT(piece.content.size() < bytes.size());
    if (const auto scope = Scope::unpack(bytes)) RC_ASSERT(3 * scope->terms.size() <= bytes.size());
  });
}

TEST(CacheScope, ContainsAnotherOnlyIfItHasEachOfItsLogs) {
  int contained = 0;
  test::for_all(
      [&] {
        const LogTable stored = any_filtered_table();
        const LogTable wanted = any_filtered_table();
        const BlockSpan blocks{*rc::gen::element(0, 1), *rc::gen::element(1, 2, 3)};
        const Scope scope = Scope::unpack(Scope::of(stored).pack()).value();
        RC_ASSERT(scope.contains(Scope::of(stored), blocks));
        if (!scope.contains(Scope::of(wanted), blocks)) return;
        ++contained;
        const std::array<std::string_view, 4> values{"0xaa", "0xbb", "0xcc", "0xdd"};
        for (const auto [block, address, first, second, count] :
             std::views::cartesian_product(std::views::iota(blocks.first, blocks.last + 1), values,
                                           values, values, std::views::iota(0UZ, 3UZ))) {
          const EventLog log{.block_number = block,
                             .address = address,
                             .topics = {first, second},
                             .topic_count = count};
          const auto allows = [&](const LogFilter& filter) { return filter.allows(log); };
          const bool is_lost = std::ranges::any_of(wanted.filters, allows) &&
                               std::ranges::none_of(stored.filters, allows);
          RC_ASSERT(!is_lost);
        }
      },
      1000);
  EXPECT_GT(contained, 50);
}

}  // namespace
}  // namespace penstock::evm
