#include "sql/query.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include <arrow/array/array_base.h>
#include <arrow/array/concatenate.h>
#include <arrow/array/util.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include "sql/analyze/calls.h"
#include "sql/exec/evaluator.h"
#include "sql/exec/watcher.h"
#include "sql/nested/gather.h"
#include "sql/nested/unnest.h"
#include "sql/plan.h"

namespace penstock::sql {
namespace {

using Schema = std::shared_ptr<arrow::Schema>;

// Kernels read buffers by the planned types, so a mismatch must not get as far as them.
Result<> check_columns(const Batch& batch, const arrow::Schema& planned, std::string_view table) {
  const auto same_type = [](const auto& left, const auto& right) {
    return left->type()->Equals(*right->type());
  };
  if (std::ranges::equal(batch.rows->schema()->fields(), planned.fields(), same_type)) return {};
  return fail(
      fmt::format("the columns of '{}' are not those that the query was planned for", table));
}

// One run of a plan. A null batch has no rows.
class Execution {
 public:
  Execution(const Inputs& inputs, EvalContext& context, std::size_t steps)
      : inputs_(inputs), context_(context), made_(steps), outputs_(steps) {}

  Result<> run(StepId id, const Step& step) {
    if (const auto* scan = std::get_if<Scan>(&step.action)) {
      const auto found = inputs_.find(scan->table);
      if (found == inputs_.end() || found->second.size() == 0) return {};
      outputs_[id] = &found->second;
      return check_columns(found->second, *step.schema, scan->table);
    }
    if (const auto* projection = std::get_if<Project>(&step.action)) {
      made_[id] = TRY(project(*projection, step));
    } else if (const auto* branches = std::get_if<Union>(&step.action)) {
      made_[id] = TRY(interleave(*branches, step.schema));
    } else {
      made_[id].rows = arrow::RecordBatch::Make(step.schema, 1, arrow::ArrayVector{});
      made_[id].positions.resize(1);
    }
    if (made_[id].size() > 0) outputs_[id] = &made_[id];
    return {};
  }

  Batch take_result() { return std::move(made_.back()); }

 private:
  Result<Batch> project(const Project& projection, const Step& step) {
    const Batch* input = outputs_[projection.input];
    if (input == nullptr) return Batch{};
    set_neighbouring_calls(context_, step, /*before_unnest=*/true);
    Evaluator evaluator(*input, context_);
    Selection rows(input->size());
    for (const Expr* call : calls_not_to_skip(context_)) TRY(evaluator.evaluate(*call, rows));
    Watcher* watcher = watcher_of(context_);
    if (projection.filter) {
      const Selection all = std::exchange(rows, TRY(evaluator.select(*projection.filter, rows)));
      if (watcher != nullptr)
        TRY(watcher->dropped(*projection.filter, *input, all.without(rows), context_));
    }
    if (rows.empty()) return Batch{};
    if (projection.unnested.empty()) return compute_columns(projection, step, *input, rows);

    std::vector<Vector> lists;
    lists.reserve(projection.unnested.size());
    for (const ExprPtr& list : projection.unnested) {
      lists.push_back(TRY(evaluator.evaluate(*list, rows)));
    }
    const Batch expanded = TRY(nested::unnest_rows({lists, arrow::null(), *input, rows, context_},
                                                   projection.projected_inputs));
    if (expanded.size() == 0) {
      if (watcher != nullptr)
        TRY(watcher->dropped(*projection.unnested.front(), *input, rows, context_));
      return Batch{};
    }
    return compute_columns(projection, step, expanded, Selection(expanded.size()));
  }

  Result<Batch> compute_columns(const Project& projection, const Step& step, const Batch& input,
                                const Selection& rows) {
    set_neighbouring_calls(context_, step, /*before_unnest=*/false);
    Evaluator evaluator(input, context_);
    arrow::ArrayVector columns;
    for (const ExprPtr& column : projection.columns) {
      if (!step.read[columns.size()]) {
        columns.push_back(std::make_shared<arrow::NullArray>(rows.size()));
        continue;
      }
      const Vector values = TRY(evaluator.evaluate(*column, rows));
      columns.push_back(TRY(during(nested::materialize(values, rows.size()),
                                   [&] { return fmt::format("evaluating {}", column->text); })));
    }
    Batch output{input.stream,
                 arrow::RecordBatch::Make(step.schema, rows.size(), std::move(columns))};
    output.positions.reserve(rows.size());
    for (std::int64_t row = 0; row < rows.size(); ++row) {
      output.positions.push_back(input.positions[rows[row]]);
    }
    return output;
  }

  Result<Batch> interleave(const Union& branches, const Schema& schema) {
    Batch all;
    std::vector<arrow::ArrayVector> pieces(schema->num_fields());
    for (const StepId id : branches.inputs) {
      const Batch* branch = outputs_[id];
      if (branch == nullptr) continue;
      all.stream = branch->stream;
      all.positions.insert(all.positions.end(), branch->positions.begin(), branch->positions.end());
      for (int i = 0; i < schema->num_fields(); ++i) pieces[i].push_back(branch->rows->column(i));
    }
    if (all.size() == 0) return all;

    arrow::ArrayVector columns;
    for (const arrow::ArrayVector& column : pieces) {
      columns.push_back(column.size() == 1 ? column[0] : TRY(arrow::Concatenate(column)));
    }
    all.rows = arrow::RecordBatch::Make(schema, all.size(), std::move(columns));
    if (std::ranges::is_sorted(all.positions)) return all;
    std::vector<std::int32_t> order(all.size());
    std::ranges::iota(order, 0);
    std::ranges::stable_sort(order, {}, [&](std::int32_t row) { return all.positions[row]; });
    return all.take(order);
  }

  const Inputs& inputs_;
  EvalContext& context_;
  std::vector<Batch> made_;
  std::vector<const Batch*> outputs_;  // Into inputs_ or made_.
};

}  // namespace

const Schema& Query::schema() const { return plan_->steps.back().schema; }

const ColumnAliases& Query::column_aliases() const { return plan_->steps.back().column_aliases; }

Result<Batch> Query::run(const Inputs& inputs, EvalContext& context) const {
  const std::vector<Step>& steps = plan_->steps;
  Execution execution(inputs, context, steps.size());
  for (StepId id = 0; id < steps.size(); ++id) {
    if (steps[id].needed) TRY(execution.run(id, steps[id]));
  }
  Batch result = execution.take_result();
  if (result.size() == 0) {
    if (!inputs.empty()) result.stream = inputs.begin()->second.stream;
    // RecordBatch::MakeEmpty cannot make a 256-bit integer inside a struct or list.
    arrow::ArrayVector columns;
    for (const auto& field : schema()->fields()) {
      columns.push_back(TRY(arrow::MakeArrayOfNull(field->type(), 0)));
    }
    result.rows = arrow::RecordBatch::Make(schema(), 0, std::move(columns));
  }
  return result;
}

}  // namespace penstock::sql
