#include <arrow/type.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "sql/exec/scalar.h"
#include "sql/harness.h"
#include "sql/optimize/unread_fields.h"
#include "support/check.h"

namespace penstock::sql {
namespace {

using test::must;
using testing::ElementsAre;
using testing::HasSubstr;

class QueryTest : public testing::Test, protected Harness {
 protected:
  QueryTest() {
    const auto numbers =
        must(run("SELECT 1 n UNION ALL SELECT 2 UNION ALL SELECT 3")).rows->column(0);
    add_table("t", {"n", "m"}, {numbers, numbers});
    add_table("u", {"n", "m"}, {numbers, numbers});
  }

  IntegerBounds bounds(const std::string& filter) const {
    return must(bind("SELECT * FROM t WHERE " + filter)).integer_bounds("n");
  }

  void add_probe(Kernel kernel) {
    functions.add(
        {.name = "probe", .is_volatile = true, .bind = [kernel = std::move(kernel)](Call&) {
           return Binding{arrow::boolean(), kernel};
         }});
  }
};

TEST_F(QueryTest, AFilterThatKeepsEverythingSharesTheColumns) {
  const Batch output = must(run("SELECT * FROM t WHERE n > 0 AND (m = 1 OR m > 1)"));
  EXPECT_EQ(output.rows->column_data(0), inputs["t"].rows->column_data(0));
}

TEST_F(QueryTest, AFilterOnAPrefixKeepsWhatThePlainKernelsKeep) {
  test::for_all([&] {
    const std::string stem(*rc::gen::element(0, 1, 14, 15, 16, 17, 31, 66), 'a');
    const auto random_text = [&] {
      std::string text = stem;
      if (!text.empty() && *rc::gen::element(true, false, false)) {
        text[*rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, text.size()))] = 'b';
      }
      return text +
             *rc::gen::element<std::string>("", "", ",", "a", "a,", ",a", "é", "_", "%", "\\");
    };
    Writer<std::string_view> texts(arrow::utf8(), 51);
    Writer<std::int64_t> numbers(arrow::int64(), 50);
    texts.append("sliced off");
    for (int row = 0; row < 50; ++row) {
      row % 7 == 0 ? texts.append_null() : texts.append(row % 11 == 0 ? "" : random_text());
      numbers.append(row);
    }
    add_table("logs", {"s", "n"},
              {must(texts.finish()).array()->Slice(1), must(numbers.finish()).array()});
    const std::string split = fmt::format(
        "split_index(s, {}, {})", *rc::gen::element("','", "','", "'a'", "''", "'a,'", "NULL"),
        *rc::gen::element("0", "0", "0", "1", "NULL"));
    const std::string wanted = random_text();
    for (const std::string& condition :
         {fmt::format("{} = '{}'", split, wanted), fmt::format("'{}' = {}", wanted, split),
          fmt::format("s LIKE '{}%'", wanted)}) {
      for (const std::string query :
           {"SELECT n FROM logs WHERE ", "SELECT n FROM logs WHERE n % 3 > 0 AND "}) {
        RC_ASSERT(lines_of(must(run(query + condition))) ==
                  lines_of(must(run(fmt::format("{}coalesce({}, false)", query, condition)))));
      }
    }
  });
}

TEST_F(QueryTest, AKernelSparesAFieldOnlyIfNothingCanReadIt) {
  bool spared = false;
  Vector pair = Vector(value_of("named_struct('a', 1, 'b', 2)")).first_as_constant();
  const auto kernel = [&](bool spares) {
    return [&, spares](const Invocation&) {
      spared = spares;
      return Result<Vector>(pair);
    };
  };
  functions.add({.name = "pair", .bind = [&](Call&) {
                   return Binding{pair.type(), SparingKernel{kernel(false), "b", kernel(true)}};
                 }});
  const auto spares = [&](const std::string& query) {
    must(run("WITH w AS (SELECT n, pair(n) AS p FROM t) " + query));
    return spared;
  };
  for (const char* query : {"SELECT pair(n).a FROM t", "SELECT p.a FROM w WHERE p IS NOT NULL",
                            "SELECT p.a FROM (SELECT * FROM w UNION ALL SELECT * FROM w)",
                            "SELECT a FROM (SELECT p.a AS a, p.b AS b FROM w)"}) {
    EXPECT_TRUE(spares(query)) << query;
  }
  for (const char* query :
       {"SELECT * FROM w", "SELECT p.B FROM w", "SELECT p.\"B\" FROM w", "SELECT p['b'] FROM w",
        "SELECT p.a FROM w WHERE p.b = 2", "SELECT p.a, unnest([p.b]) AS x FROM w",
        "SELECT p.b, unnest([p.a]) AS x FROM w", "SELECT named_struct('a', p).a FROM w",
        "SELECT (CASE WHEN n > 1 THEN p END).b FROM w",
        "SELECT p.a FROM w UNION ALL SELECT p.b FROM w",
        "SELECT p.b FROM (SELECT * FROM w UNION ALL SELECT * FROM w)"}) {
    EXPECT_FALSE(spares(query)) << query;
  }
}

TEST_F(QueryTest, AnAbsentTableHasNoRows) {
  inputs.erase("t");
  EXPECT_THAT(lines_of(must(run("SELECT n FROM t UNION ALL SELECT -n FROM u WHERE n = 2"))),
              ElementsAre("-2"));
  const Batch none = must(run("SELECT n FROM t"));
  EXPECT_EQ(none.size(), 0);
  EXPECT_EQ(none.stream, "s");
  EXPECT_EQ(none.rows->num_columns(), 1);
}

TEST_F(QueryTest, RefusesABatchWithOtherColumns) {
  inputs["t"] = must(run("SELECT 'a', 'b' FROM t"));
  EXPECT_THAT(run("SELECT n FROM t").error().message, HasSubstr("the columns of 't'"));
}

TEST_F(QueryTest, AKernelSeesOnlyTheRowsThatReachItAndKeepsScratch) {
  add_probe([this](const Invocation& call) {
    auto& seen = call.context.scratch<std::vector<std::int64_t>>(this);
    for (std::int64_t row = 0; row < call.size(); ++row) seen.push_back(call.position(row).unit);
    return make_constant(call.type, true);
  });
  EvalContext context;
  must(must(bind("SELECT n FROM t WHERE n <> 2 AND probe()")).run(inputs, context));
  must(must(bind("SELECT n <> 2 OR probe() FROM t")).run(inputs, context));
  EXPECT_THAT(context.scratch<std::vector<std::int64_t>>(this), ElementsAre(1, 3, 2));
  EXPECT_TRUE(context.scratch<std::vector<std::int64_t>>(&context).empty());
}

TEST_F(QueryTest, AKernelsErrorKeepsItsRetryValue) {
  add_probe([](const Invocation&) { return fail_for_now("the database is down"); });
  const Error error = run("SELECT n FROM t WHERE NOT probe()").error();
  EXPECT_EQ(error.retry, Retry::kBackoff);
  EXPECT_EQ(error.describe(), "evaluating probe(): the database is down");
}

TEST_F(QueryTest, ConstantsFoldOnce) {
  int calls = 0;
  functions.add(
      {.name = "counted", .bind = scalar([&](std::int64_t value) { return value + ++calls; })});
  EXPECT_THAT(lines_of(must(run("SELECT n + counted(9) FROM t"))), ElementsAre("11", "12", "13"));
  EXPECT_EQ(calls, 1);
}

TEST_F(QueryTest, AFunctionCanDemandConstantText) {
  functions.add({.name = "named", .bind = [](Call& call) -> std::optional<Binding> {
                   if (!call.constant_text(0)) return std::nullopt;
                   return bind_scalar(call, [](std::string_view name) { return name; });
                 }});
  EXPECT_TRUE(run("SELECT named('a' || 'b')"));
  EXPECT_THAT(run("SELECT named(n::text) FROM t").error().message,
              HasSubstr("`n::text`: named needs constant text"));
}

TEST_F(QueryTest, OptionsSuitAPopulationQuery) {
  add_table("ops", {"v", "_gs_op"}, {value_of("'a'"), value_of("'i'")});
  Diagnostics diagnostics;
  const auto query =
      bind_query(*parse_query("SELECT DISTINCT v FROM ops", diagnostics), catalog, functions,
                 diagnostics, {.carry_operation = false, .ignore_distinct = true});
  ASSERT_TRUE(query);
  EXPECT_THAT(query->schema()->field_names(), ElementsAre("v"));
  EXPECT_FALSE(bind_query(*parse_query("SELECT 1", diagnostics), catalog, functions, diagnostics));
}

TEST_F(QueryTest, AFilterHasSpansOfItsOwnText) {
  Diagnostics diagnostics;
  EXPECT_FALSE(bind_query(*parse_filter("n > 1 AND k = 2", "t", diagnostics), catalog, functions,
                          diagnostics));
  ASSERT_EQ(diagnostics.all().size(), 1);
  EXPECT_EQ(diagnostics.all()[0].span, (Span{10, 1}));
  EXPECT_FALSE(parse_filter("true UNION ALL SELECT * FROM u", "t", diagnostics));
}

TEST_F(QueryTest, IntegerBounds) {
  EXPECT_EQ(bounds("n BETWEEN 5 AND 3 * 3"), (IntegerBounds{5, 9}));
  EXPECT_EQ(bounds("n > 5 AND 9 > n AND m = 1"), (IntegerBounds{6, 8}));
  EXPECT_EQ(bounds("n IN (7, NULL, 3) OR n = 20"), (IntegerBounds{3, 20}));
  EXPECT_EQ(bounds("n >= 5 OR n = 2"), (IntegerBounds{.min = 2}));
  EXPECT_EQ(bounds("n > 9223372036854775807"), (IntegerBounds{1, 0}));
  for (const char* open :
       {"n = 1 OR m = 1", "NOT n < 5", "n <> 5", "n + 1 < 5", "n < m", "n < 2.5"}) {
    EXPECT_EQ(bounds(open), IntegerBounds{}) << open;
  }
  EXPECT_EQ(
      must(bind("SELECT * FROM (SELECT m AS n, n AS k FROM t WHERE n > 1) WHERE n < 4 AND k < 9"))
          .integer_bounds("n"),
      (IntegerBounds{2, 8}));
  EXPECT_EQ(must(bind("SELECT n FROM t WHERE n = 1 UNION ALL SELECT n FROM t")).integer_bounds("n"),
            IntegerBounds{});
}

TEST_F(QueryTest, LongListsAndChainsRun) {
  std::string chain = "n = 3";
  std::string list = "3";
  for (int i = 0; i < 50'000; ++i) {
    chain += fmt::format(" OR n = {}", i + 10);
    list += fmt::format(", {}", i + 10);
  }
  EXPECT_THAT(lines_of(must(run("SELECT n FROM t WHERE " + chain))), ElementsAre("3"));
  EXPECT_THAT(lines_of(must(run("SELECT n FROM t WHERE n IN (" + list + ")"))), ElementsAre("3"));
}

TEST_F(QueryTest, RefusesAnExpressionThatMultipliesItsWork) {
  std::string filter = "n > 0";
  for (int i = 0; i < 60; ++i) filter = fmt::format("({}) BETWEEN false AND true", filter);
  EXPECT_THAT(run("SELECT n FROM t WHERE " + filter).error().message, HasSubstr("too large"));
}

TEST_F(QueryTest, BoundsTheConstantsThatItHoldsAtOnce) {
  const auto select = [](std::string_view item, int times) {
    std::string sql = "SELECT 1 AS v";
    for (int i = 0; i < times; ++i) sql += fmt::format(", {} AS v{}", item, i);
    return Harness().bind(sql);
  };
  EXPECT_TRUE(select("repeat('x', 30000000)", 1));
  EXPECT_TRUE(select("octet_length(repeat('x', 30000000))", 6));
  for (const char* item : {"repeat('x', 30000000)", "range(9000000)"}) {
    const auto refused = select(item, 100);
    ASSERT_FALSE(refused);
    EXPECT_THAT(refused.error().message, HasSubstr("over the limit of 128 MiB"));
  }
}

TEST_F(QueryTest, RefusesUnionsThatMultiplyTheRows) {
  std::string sql = "WITH w0 AS (SELECT n FROM t)";
  for (int i = 0; i < 60; ++i) {
    sql += fmt::format(", w{1} AS (SELECT n FROM w{0} UNION ALL SELECT n FROM w{0})", i, i + 1);
  }
  EXPECT_THAT(bind(sql + " SELECT n FROM w60").error().message,
              HasSubstr("more than 1000 branches"));
}

TEST(ResolveTable, PrefersExactThenUniqueIgnoringCase) {
  const std::vector<std::string> names{"Logs", "LOGS", "Blocks"};
  EXPECT_EQ(resolve_table("LOGS", names), "LOGS");
  EXPECT_EQ(resolve_table("blocks", names), "Blocks");
  EXPECT_EQ(resolve_table("logs", names), std::nullopt);
}

}  // namespace
}  // namespace penstock::sql
