#include "sql/exec/evaluator.h"

#include <algorithm>
#include <utility>

#include <arrow/array/array_base.h>
#include <arrow/array/concatenate.h>
#include <fmt/format.h>

#include "sql/exec/watcher.h"
#include "sql/optimize/prefix_filter.h"

namespace penstock::sql {
namespace {

// The processor cannot foresee which texts a filter has left, so a kernel would wait for each in
// turn. Here it waits for many at once. These are real reads: it drops so dense a run of
// prefetches.
Vector prefetched(Vector column) {
  if (!column.slots() || !is_text(column.type())) return column;
  constexpr std::size_t kCacheLine = 64;
  const Reader<std::string_view> texts(column);
  const std::int64_t size = std::ssize(*column.slots());
  [[maybe_unused]] volatile char seen = 0;
  for (std::int64_t row = 0; row < size; ++row) {
    const std::string_view text = texts[row];
    if (text.empty()) continue;
    seen = text.front();
    seen = text[std::min(text.size() - 1, kCacheLine)];
  }
  return column;
}

}  // namespace

Result<Vector> Evaluator::evaluate(const Expr& expr, const Selection& rows) {
  switch (expr.kind) {
    case Expr::Kind::kColumn:
      return prefetched(Vector(batch_.rows->column(expr.column), rows.rows()));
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
  if (const auto filter = PrefixFilter::of(condition)) return filter->select(batch_, rows);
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
  const Invocation invocation{arguments, expr.type, batch_, rows, context_};
  Watcher* watcher = expr.is_remote ? watcher_of(context_) : nullptr;
  return during(
      watcher != nullptr ? watcher->call_remote(expr, invocation) : expr.kernel(invocation),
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
