#include "base/text/text.h"

#include <arrow/json/from_string.h>
#include <gmock/gmock.h>

#include "base/bounded_queue.h"
#include "base/diagnostics.h"
#include "base/text/json.h"
#include "support/check.h"

namespace penstock {
namespace {

std::string json_of(const std::shared_ptr<arrow::DataType>& type, std::string_view values) {
  std::string json;
  append_json_value(json, *test::must(arrow::json::ArrayFromJSONString(type, values)), 0);
  return json;
}

TEST(Suggest, NamesTheNearestOrListsAll) {
  const std::vector<std::string> names{"sender", "recipient", "from"};
  EXPECT_EQ(suggest("recipeint", names), "did you mean 'recipient'?");
  EXPECT_EQ(suggest("form", names), "did you mean 'from'?");
  EXPECT_EQ(suggest("SENDER", names), "did you mean 'sender'?");
  EXPECT_EQ(suggest("amount", names), "choose from: sender, recipient, from");
}

TEST(Utf8, RepairsOnlyWhatIsIllFormed) {
  EXPECT_EQ(repair_utf8("é€😀"), "é€😀");
  EXPECT_EQ(repair_utf8("a\xffz"), "a\uFFFDz");
  EXPECT_EQ(repair_utf8("\xc0\x80"), "\uFFFD\uFFFD");
  EXPECT_EQ(repair_utf8("\xed\xa0\x80"), "\uFFFD\uFFFD\uFFFD");
  EXPECT_EQ(repair_utf8("\xe2\x82"), "\uFFFD\uFFFD");
}

TEST(Json, WritesExactValues) {
  EXPECT_EQ(json_of(arrow::utf8(), R"(["a\"\\\n\u0000é"])"), R"("a\"\\\n\u0000é")");
  EXPECT_EQ(json_of(arrow::int64(), "[-9223372036854775808]"), "-9223372036854775808");
  EXPECT_EQ(json_of(arrow::float64(), "[NaN]"), R"("NaN")");
  EXPECT_EQ(json_of(arrow::decimal128(20, 10), R"(["-0.0000000012"])"), R"("-0.0000000012")");
  EXPECT_EQ(json_of(arrow::struct_({arrow::field("a", arrow::list(arrow::boolean()))}),
                    R"([{"a": [true, null]}])"),
            R"({"a":[true,null]})");
}

TEST(Diagnostics, PointAtTheCharacter) {
  const std::string text = "a: 1\né: wrong\n";
  Diagnostics diagnostics;
  diagnostics.error({text.find("wrong"), 5}, "bad value", "fix it");
  EXPECT_EQ(diagnostics.render("f.yaml", text),
            "f.yaml:2:4: error: bad value\n"
            " 2 | é: wrong\n"
            "   |    ^~~~~ hint: fix it\n");
}

TEST(Diagnostics, NeverShowTheKeyInAnAddress) {
  const std::string text = "a: f('https://me:pw@host/v2/key?k=é', postgres://me:p/w@host/db)";
  Diagnostics diagnostics;
  diagnostics.error({0, 1}, "bad");
  EXPECT_THAT(diagnostics.render("f", text),
              testing::HasSubstr("f('https://*****@host/*********é', postgres://******@host/db)"));
}

TEST(Diagnostics, RenderAnySpanOfAnyText) {
  test::for_all([](const std::string& text, std::uint8_t offset, std::uint8_t length) {
    Diagnostics diagnostics;
    diagnostics.error({offset, length}, "message");
    RC_ASSERT(std::ranges::count(diagnostics.render("f", text), '\n') == 3);
  });
}

TEST(BoundedQueue, HoldsNoMoreThanItsCapacity) {
  BoundedQueue<int> queue(10);
  const auto push = [&](int item, std::size_t weight, std::stop_token stop) {
    return queue.push(item, weight, std::move(stop));
  };
  std::stop_source impatient;
  impatient.request_stop();
  EXPECT_TRUE(push(1, 25, impatient.get_token()));
  EXPECT_FALSE(push(2, 1, impatient.get_token()));
  EXPECT_EQ(queue.pop({}), 1);
  EXPECT_TRUE(push(3, 6, impatient.get_token()));
  EXPECT_FALSE(push(4, 5, impatient.get_token()));
  queue.close();
  EXPECT_FALSE(push(5, 1, {}));
  EXPECT_EQ(queue.pop({}), 3);
  EXPECT_TRUE(queue.drained());
}

}  // namespace
}  // namespace penstock
