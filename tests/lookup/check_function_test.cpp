#include "lookup/check_function.h"

#include <gmock/gmock.h>

#include "base/json.h"
#include "sql/query.h"
#include "sql/registry.h"
#include "support/rows.h"

namespace penstock::lookup {
namespace {

// Holds "watched" for one lookup only, and remembers what it was asked.
class FickleTable final : public DynamicTable {
 public:
  Result<> check(std::stop_token /*stop*/) override { return {}; }
  Result<> open(std::stop_token /*stop*/) override { return {}; }

  Result<std::vector<std::uint8_t>> contains(std::span<const std::string_view> keys,
                                             std::stop_token /*stop*/) override {
    if (away) return fail_for_now("the database is away");
    std::vector<std::uint8_t> present;
    for (const auto key : keys) present.push_back(key == "watched" && asked.empty() ? 1 : 0);
    asked.push_back(fmt::to_string(fmt::join(keys, ",")));
    return present;
  }

  bool away = false;
  std::vector<std::string> asked;
};

class DynamicTableCheck : public testing::Test {
 protected:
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

  std::shared_ptr<FickleTable> table = std::make_shared<FickleTable>();
};

TEST_F(DynamicTableCheck, AsksForEachDistinctKeyOncePerBatch) {
  EXPECT_EQ(test::must(run("SELECT unit, dynamic_table_check('list', id) AS hit FROM t "
                           "WHERE dynamic_table_check('list', id)")),
            R"({"unit":1,"hit":true}{"unit":3,"hit":true})");
  EXPECT_THAT(table->asked, testing::ElementsAre("watched,other"));
}

TEST_F(DynamicTableCheck, NullGivesNull) {
  EXPECT_EQ(
      test::must(run("SELECT dynamic_table_check('list', NULL) AS hit FROM t WHERE unit = 1")),
      R"({"hit":null})");
  EXPECT_THAT(table->asked, testing::IsEmpty());
}

TEST_F(DynamicTableCheck, AFailedLookupIsNeverTakenAsAbsent) {
  table->away = true;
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
