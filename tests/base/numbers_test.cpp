#include <gtest/gtest.h>

#include "base/duration.h"
#include "base/hex.h"
#include "base/wide_int.h"
#include "support/check.h"

namespace penstock {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kLargest =
    "115792089237316195423570985008687907853269984665640564039457584007913129639935";

TEST(Uint256, HoldsTheExtremes) {
  const Uint256 largest{{~0ULL, ~0ULL, ~0ULL, ~0ULL}};
  EXPECT_EQ(largest.to_decimal(), kLargest);
  EXPECT_EQ(largest.to_signed_decimal(), "-1");
  EXPECT_EQ(Uint256{}.to_decimal(), "0");
  EXPECT_EQ((Uint256{{0, 0, 0, 1ULL << 63U}}).to_signed_decimal(),
            "-57896044618658097711785492504343953926634992332820282019728792003956564819968");
  EXPECT_EQ(Uint256::from_decimal(kLargest), largest);
  EXPECT_FALSE(Uint256::from_decimal(std::string(kLargest.substr(0, 77)) + "6"));
  EXPECT_FALSE(Uint256::from_decimal("-1"));
  EXPECT_FALSE(Uint256::from_decimal(""));
}

TEST(Uint256, RoundTripsThroughTextAndBytes) {
  test::for_all([](const std::array<std::uint64_t, 4>& limbs) {
    const Uint256 value{limbs};
    RC_ASSERT(Uint256::from_decimal(value.to_decimal()) == value);
    RC_ASSERT(Uint256::from_big_endian(value.to_big_endian()) == value);
  });
}

TEST(Hex, RoundTrips) {
  test::for_all([](const std::vector<std::uint8_t>& bytes) {
    std::vector<std::uint8_t> decoded(bytes.size());
    RC_ASSERT(decode_hex(to_hex(bytes), decoded));
    RC_ASSERT(decoded == bytes);
  });
}

TEST(Hex, RefusesOtherText) {
  std::array<std::uint8_t, 2> out{};
  EXPECT_TRUE(decode_hex("fFfF", out));
  EXPECT_FALSE(decode_hex("0g00", out));
  EXPECT_FALSE(decode_hex("000", out));
  EXPECT_EQ(parse_quantity("0x1b4"), 436);
  for (const auto* bad : {"", "0x", "12", "0x-1", "0x1g", "0x8000000000000000"}) {
    EXPECT_FALSE(parse_quantity(bad)) << bad;
  }
}

TEST(Duration, ReadsHumanSpellings) {
  EXPECT_EQ(parse_duration("250ms"), 250ms);
  EXPECT_EQ(parse_duration("1.1s"), 1100ms);
  EXPECT_EQ(parse_duration("1m 30s"), 90s);
  EXPECT_EQ(parse_duration("2 hours"), 2h);
  EXPECT_EQ(parse_duration("10us"), 1ms);
  for (const auto* bad : {"", "5", "s", "-1s", "1 parsec", "1e9s", "9999999d", "1s 2"}) {
    EXPECT_FALSE(parse_duration(bad)) << bad;
  }
}

}  // namespace
}  // namespace penstock
