#include "sql/evaluator.h"

#include <utility>

#include <arrow/array/array_base.h>
#include <arrow/array/concatenate.h>
#include <fmt/format.h>

namespace penstock::sql {

Result<Vector> Evaluator::evaluate(const Expr& expr, const Selection& rows) {
  switch (expr.kind) {
    case Expr::Kind::kColumn:
      return Vector(batch_.rows->column(expr.column), rows.rows());
    case Expr::Kind::kConstant:
      return expr.value;
    case Expr::Kind::kCall:
      return call(expr, rows);
    case Expr::Kind::kAnd:
    case Expr::Kind::kOr:
      return connective(expr, rows);
    case Expr::Kind::kCase:
      return choose(expr, rows);
    case Expr::Kind::kCoalesce:
      return coalesce(expr, rows);
  }
  std::unreachable();
}

// FALSE and NULL need not be told apart here, so AND and OR only narrow selections.
Result<Selection> Evaluator::select(const Expr& condition, const Selection& rows) {
  if (rows.empty()) return rows;
  if (condition.kind == Expr::Kind::kAnd) {
    Selection passed = rows;
    for (const ExprPtr& term : condition.arguments) passed = TRY(select(*term, passed));
    return passed;
  }
  if (condition.kind == Expr::Kind::kOr) {
    Selection failed = rows;
    for (const ExprPtr& term : condition.arguments) {
      failed = failed.without(TRY(select(*term, failed)));
    }
    return rows.without(failed);
  }
  const Vector values = TRY(evaluate(condition, rows));
  const Reader<bool> truth(values);
  return rows.where([truth](std::int64_t row) { return !truth.is_null(row) && truth[row]; });
}

Result<Vector> Evaluator::call(const Expr& expr, const Selection& rows) {
  std::vector<Vector> arguments;
  arguments.reserve(expr.kernel_arguments);
  for (std::size_t i = 0; i < expr.kernel_arguments; ++i) {
    arguments.push_back(TRY(evaluate(*expr.arguments[i], rows)));
  }
  return during(expr.kernel({arguments, expr.type, batch_, rows, context_}),
                [&] { return fmt::format("evaluating {}", expr.text); });
}

Result<Vector> Evaluator::connective(const Expr& expr, const Selection& rows) {
  enum class State : std::uint8_t { kOpen, kSawNull, kDecided };
  const bool deciding = expr.kind == Expr::Kind::kOr;
  std::vector<State> states(batch_.size(), State::kOpen);
  Selection open = rows;
  for (const ExprPtr& term : expr.arguments) {
    if (open.empty()) break;
    const Vector values = TRY(evaluate(*term, open));
    const Reader<bool> truth(values);
    open = open.where([&](std::int64_t row) {
      State& state = states[open[row]];
      if (truth.is_null(row)) {
        state = State::kSawNull;
      } else if (truth[row] == deciding) {
        state = State::kDecided;
      }
      return state != State::kDecided;
    });
  }
  Writer<bool> result(expr.type, rows.size());
  for (std::int64_t row = 0; row < rows.size(); ++row) {
    const State state = states[rows[row]];
    if (state == State::kSawNull) {
      result.append_null();
    } else {
      result.append((state == State::kDecided) == deciding);
    }
  }
  return result.finish();
}

Result<Vector> Evaluator::choose(const Expr& expr, const Selection& rows) {
  std::vector<Piece> pieces;
  Selection open = rows;
  for (std::size_t i = 0; i + 1 < expr.arguments.size(); i += 2) {
    const Selection matched = TRY(select(*expr.arguments[i], open));
    if (matched.empty()) continue;
    Vector values = TRY(evaluate(*expr.arguments[i + 1], matched));
    pieces.emplace_back(matched, std::move(values));
    open = open.without(matched);
  }
  if (!open.empty()) pieces.emplace_back(open, TRY(evaluate(*expr.arguments.back(), open)));
  return merge(pieces, rows);
}

Result<Vector> Evaluator::coalesce(const Expr& expr, const Selection& rows) {
  std::vector<Piece> pieces;
  Selection open = rows;
  for (const ExprPtr& candidate : expr.arguments) {
    if (open.empty()) break;
    const Vector values = TRY(evaluate(*candidate, open));
    pieces.emplace_back(open, values);
    open = open.where([&](std::int64_t row) { return values.is_null(row); });
  }
  return merge(pieces, rows);
}

Result<Vector> Evaluator::merge(const std::vector<Piece>& pieces, const Selection& rows) const {
  if (pieces.back().rows.size() == rows.size()) return pieces.back().values;
  arrow::ArrayVector arrays;
  std::vector<std::int32_t> slots(batch_.size());  // By the batch's row numbers, at first.
  std::int64_t base = 0;
  for (const auto& [piece_rows, values] : pieces) {
    const bool constant = values.is_constant();
    arrays.push_back(TRY(values.flatten(constant ? 1 : piece_rows.size())));
    for (std::int64_t row = 0; row < piece_rows.size(); ++row) {
      slots[piece_rows[row]] = static_cast<std::int32_t>(constant ? base : base + row);
    }
    base += arrays.back()->length();
  }
  // Safe in place, because a selection ascends.
  for (std::int64_t row = 0; row < rows.size(); ++row) slots[row] = slots[rows[row]];
  slots.resize(rows.size());
  ArrayPtr all = TRY(arrow::Concatenate(arrays));
  return Vector(std::move(all),
                std::make_shared<const std::vector<std::int32_t>>(std::move(slots)));
}

}  // namespace penstock::sql
