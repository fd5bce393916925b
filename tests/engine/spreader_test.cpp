#include "engine/execute/spreader.h"

#include <mutex>
#include <set>
#include <thread>

#include <gmock/gmock.h>

#include "support/rows.h"

namespace penstock::engine {
namespace {

// In each unit, so many rows of one position.
Batch rows_by_unit(const std::vector<int>& sizes) {
  std::vector<test::KeyedRow> rows;
  for (const auto& [unit, size] : std::views::enumerate(sizes)) {
    for (int i = 0; i < size; ++i) rows.push_back({{unit, 0}, std::to_string(rows.size())});
  }
  return test::keyed_batch("s", rows);
}

// Slowly passes its rows on, and fails at some units.
class Slow final : public Transform {
 public:
  std::vector<Located<std::string>> inputs() const override { return {}; }
  std::string definition() const override { return "slow"; }
  std::optional<sql::TableInfo> bind(const BindContext& /*context*/) override { return {}; }

  Result<Batch> run(const sql::Inputs& inputs, sql::EvalContext& /*context*/) const override {
    const Batch& rows = inputs.at("a");
    std::this_thread::sleep_for(std::chrono::microseconds(100) * rows.size());
    const std::scoped_lock lock(mutex);
    ++runs;
    for (const Position position : rows.positions) {
      if (failing.contains(position.unit)) return fail(std::to_string(position.unit));
    }
    return rows;
  }

  mutable std::mutex mutex;
  mutable int runs = 0;
  std::set<std::int64_t> failing;
};

TEST(Spreader, CutsEveryInputAtTheSamePositionsAndLosesNoRow) {
  test::for_all([] {
    const auto sizes = rc::gen::container<std::vector<int>>(rc::gen::inRange(0, 5));
    sql::Inputs inputs{{"a", rows_by_unit(*sizes)}, {"b", rows_by_unit(*sizes)}};
    RC_PRE(inputs.at("a").size() > 0);
    const std::int64_t parts = *rc::gen::resize(100, rc::gen::inRange(1, 9));
    const std::vector<sql::Inputs> pieces = cut_inputs(inputs, parts);
    RC_ASSERT(std::ssize(pieces) <= parts);

    std::map<std::string, std::vector<Position>> found;
    Position reached;
    for (const sql::Inputs& piece : pieces) {
      const Position before = reached;
      for (const auto& [name, batch] : piece) {
        RC_ASSERT(batch.positions.front() > before);
        reached = std::max(reached, batch.positions.back());
        found[name].append_range(batch.positions);
      }
    }
    for (const auto& [name, batch] : inputs) RC_ASSERT(found[name] == batch.positions);
  });
}

TEST(Spreader, SharesCostlyRowsInOrderAndReportsTheFirstThatFails) {
  const auto slow = std::make_shared<Slow>();
  const TransformNode node{.transform = slow, .inputs = {"a"}, .threads = 3};
  const sql::Inputs inputs{{"a", rows_by_unit(std::vector(90, 2))}};
  sql::EvalContext context;
  Spreader spreader;
  test::must(spreader.run(node, inputs, context));
  EXPECT_EQ(std::exchange(slow->runs, 0), 1);

  const Batch output = test::must(spreader.run(node, inputs, context));
  EXPECT_EQ(slow->runs, 3);
  EXPECT_TRUE(output.rows->Equals(*inputs.at("a").rows));
  EXPECT_EQ(output.positions, inputs.at("a").positions);

  slow->failing = {45, 89};
  const auto failed = spreader.run(node, inputs, context);
  ASSERT_FALSE(failed);
  EXPECT_EQ(failed.error().message, "45");
}

}  // namespace
}  // namespace penstock::engine
