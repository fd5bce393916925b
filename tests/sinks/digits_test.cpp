#include "sinks/digits.h"

#include <cmath>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "support/check.h"

namespace penstock::sinks {
namespace {

TEST(Digits, EverySpellingOfANumberIsEqual) {
  test::for_all([] {
    const auto whole = *rc::gen::inRange<std::int64_t>(0, 1'000'000);
    const auto places = *rc::gen::inRange(1, 30);
    const std::string padded = fmt::format("{:0>{}}", whole, places + 1);
    const std::string pointed = std::string(padded).insert(padded.size() - places, ".");
    const auto number = Digits::parse(fmt::format("{}e-{}", whole, places));
    RC_ASSERT(number.has_value());
    RC_ASSERT(Digits::parse(pointed) == number);
    RC_ASSERT(Digits::parse("+00" + pointed + "00E+0") == number);
    RC_ASSERT(number.value().ends_within(places));
    RC_ASSERT(number.value().ends_within(places - 1) == (whole % 10 == 0));
    RC_ASSERT(reads_back<float>(number.value()));
  });
}

TEST(Digits, RefusesWhatIsNoNumber) {
  for (const char* text : {"", ".", "-", "e1", "1e", "1e+-1", "1.2.3", "0x1", "1,0", " 1", "nan",
                           "--1", "1e1000001", "1e99999999999999999999"}) {
    EXPECT_FALSE(Digits::parse(text)) << text;
  }
}

TEST(Digits, AFloatHoldsWhatItReadsBackAs) {
  const auto is_held = [](const char* text) {
    return reads_back<double>(Digits::parse(text).value());
  };
  for (const char* text : {"-0", "0.1", "9007199254740992", "1e23", "5e-324", "-1.50"}) {
    EXPECT_TRUE(is_held(text)) << text;
  }
  for (const char* text : {"9007199254740993", "1.000000000000000001", "1e309", "1e-400"}) {
    EXPECT_FALSE(is_held(text)) << text;
  }
  for (const double number : {0.1 + 0.2, double{0.1F}, std::nan(""), HUGE_VAL}) {
    EXPECT_TRUE(fits_float(number)) << number;
  }
  for (const double number : {16'777'217.0, 0.123456789, 1e300, 1e-300}) {
    EXPECT_FALSE(fits_float(number)) << number;
  }
}

}  // namespace
}  // namespace penstock::sinks
