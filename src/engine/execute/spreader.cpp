#include "engine/execute/spreader.h"

#include <algorithm>
#include <future>
#include <ranges>
#include <utility>

#include "engine/write/batcher.h"

namespace penstock::engine {
namespace {

// Joining the parts copies their rows, and a thread takes a while to start.
constexpr std::chrono::nanoseconds kLeastCostOfRow{200};
constexpr std::chrono::microseconds kLeastCostOfPart{500};

const Batch& largest_of(const sql::Inputs& inputs) {
  return *std::ranges::max_element(inputs | std::views::values, {}, &Batch::size);
}

}  // namespace

sql::Inputs rows_between(const sql::Inputs& inputs, Position after, Position through) {
  sql::Inputs part;
  for (const auto& [name, batch] : inputs) {
    const std::int64_t first = batch.count_through(after);
    const std::int64_t count = batch.count_through(through) - first;
    if (count > 0) part.emplace(name, count == batch.size() ? batch : batch.slice(first, count));
  }
  return part;
}

std::vector<sql::Inputs> cut_inputs(const sql::Inputs& inputs, std::int64_t parts) {
  const Batch& largest = largest_of(inputs);
  std::vector<sql::Inputs> pieces;
  Position after;
  for (std::int64_t part = 1; part <= parts; ++part) {
    const Position through = part == parts ? Position::end_of(INT64_MAX)
                                           : largest.positions[part * largest.size() / parts];
    sql::Inputs piece = rows_between(inputs, after, through);
    if (!piece.empty()) pieces.push_back(std::move(piece));
    after = through;
  }
  return pieces;
}

Result<Batch> Spreader::run(const TransformNode& node, const sql::Inputs& inputs,
                            sql::EvalContext& context) {
  if (node.threads == 1) return node.transform->run(inputs, context);
  sql::Inputs own;
  for (const std::string& name : node.inputs) {
    if (inputs.contains(name) && inputs.at(name).size() > 0) own.emplace(name, inputs.at(name));
  }
  if (own.empty()) return node.transform->run(inputs, context);

  const std::int64_t rows = largest_of(own).size();
  const std::int64_t parts =
      cost_of_row_ < kLeastCostOfRow
          ? 1
          : std::clamp<std::int64_t>(rows * cost_of_row_ / kLeastCostOfPart, 1,
                                     static_cast<std::int64_t>(node.threads));
  const std::vector<sql::Inputs> pieces = cut_inputs(own, parts);
  std::vector<std::future<Result<Batch>>> others;
  for (const sql::Inputs& piece : pieces | std::views::drop(1)) {
    others.push_back(std::async(std::launch::async, [&node, &piece, &context] {
      sql::EvalContext apart(context.stop());
      return node.transform->run(piece, apart);
    }));
  }
  const auto began = std::chrono::steady_clock::now();
  std::vector<Batch> outputs{TRY(node.transform->run(pieces.front(), context))};
  cost_of_row_ = (std::chrono::steady_clock::now() - began) / largest_of(pieces.front()).size();
  for (auto& other : others) outputs.push_back(TRY(other.get()));
  return joined(std::move(outputs));
}

}  // namespace penstock::engine
