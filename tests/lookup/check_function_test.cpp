#include "lookup/check_function.h"

#include <gmock/gmock.h>

#include "base/text/json.h"
#include "lookup/fake_store.h"
#include "sql/query.h"
#include "sql/registry.h"
#include "support/rows.h"

namespace penstock::lookup {
namespace {

class DynamicTableCheck : public testing::Test {
 protected:
  void make_table(const DynamicTable::Options& options) {
    auto fake = std::make_unique<FakeStore>();
    store = fake.get();
    store->keys["watched"] = {Presence::kAlways};
    store->forgets = true;
    table = std::make_shared<DynamicTable>("list", std::move(fake), options, Log());
  }
  void SetUp() override { make_table({}); }

  Result<std::string> run(std::string_view text) {
    auto functions = sql::FunctionRegistry::builtin();
    functions.add(check_function({{"list", table}}));
    Diagnostics diagnostics;
    const auto query = sql::bind_query(sql::parse_query(text, diagnostics).value(),
                                       {{{"t", {test::keyed_schema()}}}}, functions, diagnostics,
                                       {.carry_operation = false});
    if (!query) return fail(diagnostics.render("sql", text));
    const Batch input =
        test::keyed_batch("t", {{{1, 0}, "watched"}, {{2, 0}, "other"}, {{3, 0}, "watched"}});
    sql::EvalContext context;
    const Batch output = TRY(query->run({{"t", input}}, context));
    std::string json;
    for (std::int64_t row = 0; row < output.size(); ++row) append_json_row(json, *output.rows, row);
    return json;
  }

  FakeStore* store = nullptr;
  std::shared_ptr<DynamicTable> table;
};

TEST_F(DynamicTableCheck, AsksForEachDistinctKeyOncePerBatch) {
  EXPECT_EQ(test::must(run("SELECT unit, dynamic_table_check('list', id) AS hit FROM t "
                           "WHERE dynamic_table_check('list', id)")),
            R"({"unit":1,"hit":true}{"unit":3,"hit":true})");
  EXPECT_THAT(store->asked, testing::ElementsAre("watched,other"));
}

TEST_F(DynamicTableCheck, NullGivesNull) {
  EXPECT_EQ(
      test::must(run("SELECT dynamic_table_check('list', NULL) AS hit FROM t WHERE unit = 1")),
      R"({"hit":null})");
  EXPECT_THAT(store->asked, testing::IsEmpty());
}

TEST_F(DynamicTableCheck, SeveralChecksShareARoundTrip) {
  EXPECT_EQ(
      test::must(run(
          "SELECT dynamic_table_check('list', id || '!') AS hit FROM t WHERE unit < 3 "
          "AND (dynamic_table_check('list', substr(id, 2)) OR dynamic_table_check('list', id))")),
      R"({"hit":false})");
  EXPECT_THAT(store->asked, testing::ElementsAre("atched,ther,watched,other,watched!,other!"));
}

TEST_F(DynamicTableCheck, SharingDoesNotDefeatAGuard) {
  EXPECT_EQ(
      test::must(run("SELECT unit FROM t WHERE dynamic_table_check('list', id) OR (id = '7' AND "
                     "dynamic_table_check('list', CAST(CAST(id AS INT) AS TEXT)))")),
      R"({"unit":1}{"unit":3})");
}

TEST_F(DynamicTableCheck, AListIsTrueIfAnyElementIs) {
  EXPECT_EQ(test::must(run(
                "SELECT dynamic_table_check('list', CASE WHEN unit < 3 THEN ['x', NULL, id] END) "
                "AS a, dynamic_table_check('list', []) AS b FROM t")),
            R"({"a":true,"b":false}{"a":false,"b":false}{"a":null,"b":false})");
  EXPECT_FALSE(run("SELECT dynamic_table_check('list', [[id]]) FROM t"));
  EXPECT_FALSE(run("SELECT dynamic_table_check('list', [unit]) FROM t"));
}

TEST_F(DynamicTableCheck, CaseMattersUnlessIgnored) {
  const std::string query = "SELECT unit FROM t WHERE dynamic_table_check('list', upper(id))";
  EXPECT_EQ(test::must(run(query)), "");
  make_table({.ignore_case = true});
  EXPECT_EQ(test::must(run(query)), R"({"unit":1}{"unit":3})");
}

TEST_F(DynamicTableCheck, AFailedLookupIsNeverTakenAsAbsent) {
  store->away = true;
  EXPECT_EQ(run("SELECT id FROM t WHERE NOT dynamic_table_check('list', id)").error().retry,
            Retry::kBackoff);
}

TEST_F(DynamicTableCheck, TheTableMustBeAKnownLiteral) {
  EXPECT_THAT(run("SELECT dynamic_table_check('lists', id) FROM t").error().message,
              testing::HasSubstr("did you mean 'list'?"));
  EXPECT_FALSE(run("SELECT dynamic_table_check(id, id) FROM t"));
}

}  // namespace
}  // namespace penstock::lookup
