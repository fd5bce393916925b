#include "connector/transform.h"

#include <gmock/gmock.h>

#include "engine/world.h"
#include "sql/analyze/trace.h"

namespace penstock::engine::scripted {
namespace {

// A transform that is not SQL.
class Copy final : public Transform {
 public:
  explicit Copy(Located<std::string> from) : from_(std::move(from)) {}

  std::vector<Located<std::string>> inputs() const override { return {from_}; }
  std::string definition() const override { return "copy " + from_.value; }
  std::optional<sql::TableInfo> bind(const BindContext& context) override {
    from_.value = context.inputs.front();
    return context.catalog.tables.at(from_.value);
  }
  Result<Batch> run(const sql::Inputs& inputs, sql::EvalContext& /*context*/) const override {
    const auto found = inputs.find(from_.value);
    return found == inputs.end() ? Batch() : found->second;
  }

 private:
  Located<std::string> from_;
};

constexpr const char* kFile = R"(
sources: {a: {type: chain}}
transforms:
  copied: {type: copy, from: a}
  all: {type: sql, primary_key: id, sql: SELECT * FROM copied}
sinks: {out: {type: store, from: all, primary_key: id, parallelism: 3}}
)";

TransformType copy_type() {
  return {"copy",
          {{"from", config::Kind::kText, config::Use::kRequired, "its input"}},
          [](const NodeContext& node) {
            return std::make_unique<Copy>(Located<std::string>{node.settings.text_or("from", ""),
                                                               node.settings.span("from")});
          }};
}

TEST(Transform, AnotherTypeRunsBetweenSourcesAndSql) {
  World world{.transform_types = {copy_type()}};
  world.grow(0, 9);
  test::must(world.run_file(kFile));
  world.grow(3, 4);
  test::must(world.run_file(kFile));
  EXPECT_EQ(world.stores["out"].sorted_ids(), world.canonical_ids({"a"}));
}

TEST(Transform, NothingIsAssumedOfItsColumns) {
  World world{.transform_types = {copy_type()}};
  const ColumnFacts id = world.plan_of(kFile).sinks.front().columns.at("id");
  EXPECT_EQ(id.volatile_call, "transform 'copied'");
  EXPECT_FALSE(id.names_block);
}

TEST(Transform, PushdownAsksForEveryRowThatReachesIt) {
  sql::Tracer tracer("a", arrow::Schema(arrow::FieldVector()), {}, "", {});
  tracer.add_unknown("copied", {"a"});
  tracer.add_unknown("elsewhere", {"b"});
  EXPECT_EQ(tracer.condition_of("copied").terms(), sql::Condition::always().terms());
  EXPECT_TRUE(tracer.condition_of("elsewhere").terms().empty());
}

}  // namespace
}  // namespace penstock::engine::scripted
