#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "base/text/text.h"
#include "sql/harness.h"
#include "sql/parse/ast.h"
#include "sql/parse/size_limits.h"
#include "support/check.h"

namespace penstock::sql {
namespace {

using testing::HasSubstr;

std::string repeat(std::string_view text, std::size_t times) {
  std::string result;
  while (times-- > 0) result += text;
  return result;
}

std::string shape(const ast::Expr& expr) {
  std::string text = expr.text + expr.type.name;
  for (const ast::Name& part : expr.path) text += (text.empty() ? "" : ".") + part.value;
  if (expr.operands.empty()) return text;
  for (const ast::Expr& operand : expr.operands) text += " " + shape(operand);
  return "(" + text + ")";
}

std::string shape_of(std::string_view expression) {
  Diagnostics diagnostics;
  const auto parsed = parse_filter(expression, "t", diagnostics);
  if (!parsed) return diagnostics.all().at(0).message;
  return shape(*parsed->statement().blocks[0].branches[0].where);
}

std::size_t index_below(std::size_t limit) {
  return *rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, limit));
}

// The same random expression, with only the parentheses that it needs and as its shape.
struct Sample {
  std::string text;
  std::string shape;
  int level;
};

Sample random_expression(int depth) {
  static const std::vector<std::pair<std::string, int>> operators{
      {"LIKE", 1}, {"=", 2}, {"<", 2}, {"|", 3}, {"<<", 4},
      {"&", 5},    {"+", 6}, {"-", 6}, {"*", 7}, {"||", 7}};
  if (depth == 0 || index_below(4) == 0) {
    const std::string name = fmt::format("c{}", index_below(10));
    return {name, name, 9};
  }
  const auto& [symbol, level] = operators[index_below(operators.size())];
  const Sample left = random_expression(depth - 1);
  const Sample right = random_expression(depth - 1);
  return {fmt::format("{} {} {}", left.level < level ? "(" + left.text + ")" : left.text, symbol,
                      right.level <= level ? "(" + right.text + ")" : right.text),
          fmt::format("({} {} {})", symbol, left.shape, right.shape), level};
}

TEST(Parser, ReadsBackRandomExpressions) {
  test::for_all([] {
    const Sample sample = random_expression(5);
    RC_ASSERT(shape_of(sample.text) == sample.shape);
  });
}

TEST(Parser, AnyTextGivesAParseOrOneMistakeWithinIt) {
  test::for_all(
      [](const std::string& text) {
        Diagnostics diagnostics;
        const bool parsed = parse_filter(text, "t", diagnostics).has_value();
        RC_ASSERT(diagnostics.all().size() == (parsed ? 0U : 1U));
        if (!parsed) RC_ASSERT(diagnostics.all()[0].span.end() <= text.size());
      },
      1000);
}

TEST(Parser, AMutatedQueryRunsOrIsRefusedWithAReason) {
  const auto words = split(
      "WITH w AS ( SELECT * EXCEPT ( b ) , b || 'é' AS c FROM t ) SELECT CASE a WHEN 1 THEN substr "
      "( c , a , 2 ) ELSE NULL END , - a :: int FROM w WHERE a NOT IN ( 1 , 2 ) OR c LIKE '%' AND "
      "a BETWEEN 0 AND 1e3 UNION ALL SELECT coalesce ( t . b , '' ) , a / 2 FROM t",
      ' ');
  Harness harness;
  harness.add_table("t", {"a", "b"}, {harness.value_of("3"), harness.value_of("'x'")});
  ASSERT_TRUE(harness.run(fmt::to_string(fmt::join(words, " "))));
  test::for_all(
      [&] {
        auto mutated = words;
        for (std::size_t edits = 1 + index_below(2); edits > 0; --edits) {
          mutated[index_below(words.size())] =
              index_below(3) == 0 ? "" : words[index_below(words.size())];
        }
        const auto outcome = harness.run(fmt::to_string(fmt::join(mutated, " ")));
        if (!outcome) RC_ASSERT(!outcome.error().message.empty());
      },
      3000);
}

TEST(Parser, ReadsTheWholeDialect) {
  EXPECT_EQ(shape_of("`D`.event_params[1].x"), "(. ([] D.event_params 1) x)");
  EXPECT_EQ(shape_of("F(a)[1]::decimal(78, 0)"), "(::DECIMAL ([] (f a) 1))");
  EXPECT_EQ(shape_of("ARRAY[1, -2] IS NOT DISTINCT FROM [a] AND b"),
            "(AND (NOT (IS DISTINCT FROM (ARRAY 1 -2) (ARRAY a))) b)");
  EXPECT_EQ(shape_of("NOT a !~* 'x' OR b NOT ILIKE c"), "(OR (NOT (!~* a x)) (NOT (ILIKE b c)))");
  EXPECT_EQ(shape_of("DATE '2024-01-31' + INTERVAL '2' DAYS"),
            "(+ (DATE 2024-01-31) (INTERVAL 2 days))");
  EXPECT_EQ(shape_of("extract(YEAR FROM ts AT TIME ZONE 'UTC')"),
            "(date_part year (AT TIME ZONE ts UTC))");
  EXPECT_EQ(shape_of("position('a' IN trim(LEADING '0' FROM s))"), "(strpos (ltrim s 0) a)");
  EXPECT_EQ(shape_of("a /* one /* two */ */ -- three\n + 1"), "(+ a 1)");
}

TEST(Parser, ListsTheNodesThatAQueryReads) {
  Diagnostics diagnostics;
  const auto parsed = parse_query(
      "WITH a AS (SELECT * FROM a) SELECT * FROM Base.Logs UNION ALL SELECT * FROM (SELECT * FROM "
      "A)",
      diagnostics);
  const auto tables = parsed->tables();
  ASSERT_EQ(tables.size(), 2);
  EXPECT_EQ(tables[0].value, "a");
  EXPECT_EQ(tables[1].value, "Base.Logs");
  EXPECT_EQ(tables[1].span, (Span{42, 9}));
}

TEST(Parser, RefusesWhatIsPastItsLimits) {
  const Harness harness;
  for (const char* opening :
       {"(", "NOT ", "- ", "f(", "[", "CASE ", "1 + ", "a.", "* FROM (SELECT "}) {
    EXPECT_THAT(harness.bind("SELECT " + repeat(opening, 50'000) + "a").error().message,
                HasSubstr("nested more than 200"))
        << opening;
  }
  EXPECT_TRUE(harness.run("SELECT " + repeat("lower(", 190) + "'A'" + repeat(")", 190)));
  EXPECT_THAT(harness.bind("SELECT 1" + repeat(" UNION ALL SELECT 1", kMaxSelects)).error().message,
              HasSubstr("more than 1000 SELECTs"));
  EXPECT_THAT(harness.bind(std::string(kMaxSqlBytes + 1, ' ')).error().message,
              HasSubstr("longer than 8 MiB"));
}

}  // namespace
}  // namespace penstock::sql
