#include <fmt/format.h>
#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "base/text/text.h"
#include "sql/exec/text_order.h"
#include "sql/numbers/exact.h"
#include "support/check.h"

namespace penstock::sql {
namespace {

int below(int limit) { return *rc::gen::resize(100, rc::gen::inRange(0, limit)); }

std::string random_number() {
  const auto digits = [] { return std::to_string(below(12) * below(12)); };
  return fmt::format("{}{}{}{}", below(2) == 0 ? "-" : "", digits(),
                     below(2) == 0 ? "." + digits() : "",
                     below(2) == 0 ? fmt::format("e{}", below(7) - 3) : "");
}

TEST(NumberKeys, AreInTheOrderOfTheNumbers) {
  test::for_all([] {
    std::vector<std::pair<std::string, mpz_class>> numbers(20);
    for (auto& [key, value] : numbers) {
      const auto number = numbers::WrittenDecimal::parse(random_number());
      number->append_key(key);
      value = *number->at_scale(10);
    }
    for (const auto& [left_key, left] : numbers) {
      for (const auto& [right_key, right] : numbers) {
        RC_ASSERT((left_key < right_key) == (cmp(left, right) < 0));
      }
    }
  });
}

// An address, or nearly one, in some spelling.
std::string random_text() {
  std::string text = "0x" + std::string(39 + below(3), 'a');
  for (int i = below(3); i > 0; --i) {
    text[below(2) == 0 ? below(3) : 38 + below(3)] = std::string_view("AAbBXg")[below(6)];
  }
  const std::vector<std::string> blanks{"", "", "", " ", "\n", "\u00A0"};
  return blanks[below(6)] + text + blanks[below(6)];
}

TEST(TextOrder, IsThatOfTheTextsWithAddressesInLowerCase) {
  test::for_all([] {
    std::vector<std::pair<std::string, std::string>> texts(20);
    for (auto& [text, form] : texts) {
      text = random_text();
      form = address_in(text).transform(ascii_lower).value_or(text);
    }
    for (const auto& [left, left_form] : texts) {
      for (const auto& [right, right_form] : texts) {
        RC_ASSERT(same_text(left, right) == (left_form == right_form));
        RC_ASSERT((compare_texts(left, right) < 0) == (left_form < right_form));
      }
    }
  });
}

}  // namespace
}  // namespace penstock::sql
