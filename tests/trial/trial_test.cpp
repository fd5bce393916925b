#include "trial/trial.h"

#include <gmock/gmock.h>

#include "engine/plan/planner.h"
#include "sinks/blackhole/blackhole_sink.h"
#include "sources/dataset/dataset_source.h"
#include "transforms/sql/sql_transform.h"
#include "trial/recording.h"
#include "trial/run_case.h"

namespace penstock::trial {
namespace {

using testing::HasSubstr;

// A transform that is not SQL. It gives a row as many times as its log's index says.
class Repeat final : public Transform {
 public:
  std::vector<Located<std::string>> inputs() const override { return {{"chain"}}; }
  std::string definition() const override { return "repeat"; }
  std::optional<sql::TableInfo> bind(const BindContext& context) override {
    return context.catalog.tables.at("chain");
  }

  Result<Batch> run(const sql::Inputs& inputs, sql::EvalContext& /*context*/) const override {
    const Batch& rows = inputs.at("chain");
    std::vector<std::int32_t> chosen;
    for (std::int32_t row = 0; row < rows.size(); ++row) {
      if (rows.positions[row].index > 9) return fail("that is too many");
      chosen.insert(chosen.end(), rows.positions[row].index, row);
    }
    return chosen.empty() ? Batch() : rows.take(chosen);
  }
};

class OtherTransform : public testing::Test {
 protected:
  void SetUp() override {
    constexpr const char* kPipeline = R"(
name: test
sources: {chain: {type: dataset, dataset_name: base.erc20_transfers, version: 1.2.0}}
transforms:
  repeated: {type: repeat}
  kept: {type: sql, primary_key: id, sql: "SELECT id, amount FROM repeated WHERE amount > 0"}
sinks: {out: {type: blackhole, from: kept}}
)";
    Diagnostics diagnostics;
    plan = engine::make_plan(
        kPipeline,
        {.connectors = connectors, .environment = environment, .offline = true, .read_only = true},
        diagnostics);
    ASSERT_TRUE(plan) << diagnostics.render("pipeline", kPipeline);
  }

  Case case_in(const std::string& text) const {
    Diagnostics diagnostics;
    const std::vector<Case> cases = read_cases(*plan, text, diagnostics);
    EXPECT_EQ(diagnostics.render("cases", text), "");
    return cases.at(0);
  }

  std::string failures_of(const std::string& row, const std::string& expected) const {
    const std::string text =
        "cases: [{rows: {chain: [" + row + "]}, expect: {out: [" + expected + "]}}]";
    return run_case(*plan, case_in(text), text);
  }

  Environment environment;
  Connectors connectors{
      {sources::dataset_source()},
      {transforms::sql_transform(),
       {"repeat", {}, [](const NodeContext&) { return std::make_unique<Repeat>(); }}},
      {sinks::blackhole_sink()}};
  std::optional<engine::Plan> plan;
};

TEST_F(OtherTransform, MayGiveSeveralRows) {
  EXPECT_EQ(failures_of("{log_index: 2, amount: 5}", "{amount: 5}, {amount: 5}"), "");
  EXPECT_THAT(failures_of("{log_index: 2, amount: 5}", "{amount: 5}"), HasSubstr("not expected"));
}

TEST_F(OtherTransform, IsNamedWhereItDropsARowOrFails) {
  EXPECT_THAT(failures_of("{log_index: 0, amount: 5}", "{}"),
              HasSubstr("transform 'repeated' drops it"));
  EXPECT_THAT(failures_of("{log_index: 1, amount: 0}", "{}"), HasSubstr("not met: amount > 0"));
  EXPECT_THAT(failures_of("{log_index: 10}", ""),
              HasSubstr("transform 'repeated' fails: that is too many"));
}

TEST_F(OtherTransform, HasItsColumnsRecorded) {
  const Case given =
      case_in("cases: [{rows: {chain: [{log_index: 2, amount: 5}]}, expect: {out: []}}]");
  const Input& input = given.inputs.front();
  const Recording recording{Trial(*plan, nullptr, {}).trace(*input.source, input.rows)};
  const auto text = case_to_append(*plan, recording, "recorded", "");
  ASSERT_TRUE(text) << text.error().describe();
  const Case recorded = case_in(*text);
  ASSERT_EQ(recorded.expectations.at(0).rows.size(), 2U);
  EXPECT_EQ(recorded.expectations[0].rows[1].find("amount")->value.text.value, "5");
}

}  // namespace
}  // namespace penstock::trial
