#include <gtest/gtest.h>

#include "base/duration.h"
#include "base/text/hex.h"
#include "base/wide/wide_int.h"
#include "base/wide/wide_text.h"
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

// The lengths cover each width of instruction, with and without a remainder.
TEST(Hex, ReadsEveryByteAtEveryPlaceAsItsDigit) {
  for (const std::size_t size : {1, 7, 8, 9, 15, 16, 17, 20, 32, 33}) {
    for (std::size_t place = 0; place < 2 * size; ++place) {
      for (int byte = 0; byte < 256; ++byte) {
        std::string digits(2 * size, '0');
        digits[place] = static_cast<char>(byte);
        const int value = hex_digit_value(digits[place]);
        std::vector<std::uint8_t> decoded(size, 0xee);
        ASSERT_EQ(decode_hex(digits, decoded), value >= 0) << byte << " at " << place;
        if (value < 0) continue;
        std::vector<std::uint8_t> expected(size);
        expected[place / 2] = place % 2 == 0 ? value * 16 : value;
        ASSERT_EQ(decoded, expected);
      }
    }
  }
}

TEST(Hex, WritesWhatFormatWrites) {
  test::for_all([](const std::vector<std::uint8_t>& bytes, std::int64_t number) {
    std::string text = "0x";
    append_hex(text, bytes);
    RC_ASSERT(text == fmt::format("0x{:02x}", fmt::join(bytes, "")));
    const std::int64_t quantity = number < 0 ? ~number : number;
    RC_ASSERT(parse_quantity(fmt::format("0x{:X}", quantity)) == quantity);
    RC_ASSERT(parse_quantity(fmt::format("0x{:064x}", quantity)) == quantity);
  });
  EXPECT_EQ(parse_quantity("0x7fffffffffffffff"), INT64_MAX);
}

TEST(WideText, GivesBackTheDigitsOfAnyLength) {
  test::for_all(
      [] {
        std::string digits(1, *rc::gen::element('1', '9'));
        const auto digit =
            rc::gen::element('0', '0', '9', '9', '1', '2', '3', '4', '5', '6', '7', '8');
        digits +=
            *rc::gen::container<std::string>(*rc::gen::resize(100, rc::gen::inRange(0, 77)), digit);
        std::string text = "-";
        append_decimal(text, Uint256::from_decimal(digits).value());
        RC_ASSERT(text == "-" + digits);
      },
      2000);
  EXPECT_EQ(Uint256{}.to_decimal(), "0");
  for (std::string power = "1"; power.size() <= 78; power += '0') {
    EXPECT_EQ(Uint256::from_decimal(power)->to_decimal(), power);
  }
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
