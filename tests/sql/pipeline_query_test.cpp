// What differs when a query belongs to a pipeline, and what the .test files cannot express.

#include <string>
#include <vector>

#include <arrow/array/array_nested.h>
#include <arrow/type.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "sql/harness.h"
#include "support/check.h"

namespace penstock::sql {
namespace {

using test::must;
using testing::ElementsAre;
using testing::HasSubstr;

class PipelineQuery : public testing::Test, protected Harness {
 protected:
  PipelineQuery() {
    add_table("t", {"id", "s", "l", "st", "wide"},
              {value_of("1"), value_of("'a'"), value_of("[1, 2]"), value_of("named_struct('a', 1)"),
               value_of("u256('1')")});
  }

  // The columns' names, or else the mistakes.
  std::vector<std::string> outcome(const std::string& sql) const {
    Diagnostics diagnostics;
    const auto query = bind_query(*parse_query(sql, diagnostics), catalog, functions, diagnostics);
    if (query) return query->schema()->field_names();
    std::vector<std::string> mistakes;
    for (const Diagnostic& mistake : diagnostics.all()) {
      mistakes.push_back(sql.substr(mistake.span.offset, mistake.span.length) + ": " +
                         mistake.message);
    }
    return mistakes;
  }
};

TEST_F(PipelineQuery, NamesColumnsAsDataFusionDoes) {
  EXPECT_THAT(
      outcome("SELECT t.id, (ID + 1) * 2, -id, CAST(id AS TEXT), id <> 1 FROM t"),
      ElementsAre("id", "t.id + Int64(1) * Int64(2)", "(- t.id)", "t.id", "t.id != Int64(1)"));
  EXPECT_THAT(outcome("SELECT 'a', 1.0, 1e18, -1, true, NULL FROM t"),
              ElementsAre("Utf8(\"a\")", "Float64(1)", "Float64(1000000000000000000)", "Int64(-1)",
                          "Boolean(true)", "NULL"));
  EXPECT_THAT(
      outcome("SELECT LOWER(s), length(s), concat(s, 'a', 1) FROM t x"),
      ElementsAre("lower(x.s)", "character_length(x.s)", "concat(x.s,Utf8(\"a\"),Int64(1))"));
  EXPECT_THAT(outcome("WITH w AS (SELECT * FROM t) SELECT st.a, l[1], unnest(l) + 1 FROM w"),
              ElementsAre("w.st[a]", "w.l[Int64(1)]", "UNNEST(w.l) + Int64(1)"));
}

TEST_F(PipelineQuery, AsksForANameWhereTurbosIsNotCertain) {
  for (const std::string column : {"CASE WHEN id = 1 THEN 2 END", "wide > 1", "[id]"}) {
    const auto asks = ElementsAre(column + ": this column needs a name");
    EXPECT_THAT(outcome(fmt::format("SELECT {} FROM t", column)), asks);
    EXPECT_THAT(outcome(fmt::format("SELECT * FROM (SELECT {} FROM t)", column)), asks);
    EXPECT_THAT(outcome(fmt::format("SELECT id FROM (SELECT id, {} FROM t)", column)),
                ElementsAre("id"));
  }
}

TEST_F(PipelineQuery, AUnionIsNamedByItsFirstBranchAndGetsAnOperation) {
  EXPECT_THAT(outcome("SELECT l FROM t UNION ALL SELECT [id] FROM t"), ElementsAre("l", "_gs_op"));
  EXPECT_THAT(outcome("SELECT [id] FROM t UNION ALL SELECT l FROM t"),
              ElementsAre("[id]: this column needs a name"));
}

TEST_F(PipelineQuery, AnEmptyListReachesTheOutputAsOneOfBigint) {
  Diagnostics diagnostics;
  const auto query = bind_query(*parse_query("SELECT [[]] AS l FROM t", diagnostics), catalog,
                                functions, diagnostics);
  ASSERT_TRUE(query);
  EXPECT_EQ(type_name(query->schema()->field(0)->type()), "BIGINT[][]");
}

TEST_F(PipelineQuery, RefusesTypesThatDoubleAtEachLevel) {
  std::string sql = "WITH w0 AS (SELECT st FROM t)";
  for (int i = 0; i < 60; ++i) {
    sql += fmt::format(", w{} AS (SELECT struct(st, st) AS st FROM w{})", i + 1, i);
  }
  EXPECT_THAT(outcome(sql + " SELECT st FROM w60"), ElementsAre(HasSubstr("10000 fields")));
}

TEST_F(PipelineQuery, ReadsAMapAsStructs) {
  const auto whole = [&](std::string_view list) {
    return static_cast<const arrow::ListArray&>(*value_of(list)).values();
  };
  const ArrayPtr maps = must(arrow::MapArray::FromArrays(
      whole("[0, 1, 3, 3]::int[]"), whole("['a', 'é', 'c']"), whole("[1, 2, NULL]")));
  add_table("maps", {"m"}, {maps->Slice(1)});
  EXPECT_THAT(lines_of(must(run("SELECT _gs_map_to_array_struct(m) FROM maps"))),
              ElementsAre(R"([{"key":"é","value":2},{"key":"c","value":null}])", "[]"));
}

}  // namespace
}  // namespace penstock::sql
