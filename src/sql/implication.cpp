#include "sql/implication.h"

#include <ranges>
#include <utility>

#include <arrow/type.h>

#include "base/text.h"
#include "sql/integer_bounds.h"

namespace penstock::sql {
namespace {

template <class T>
std::optional<T> constant(const Expr& expr, arrow::Type::type type) {
  if (!expr.is_constant() || expr.type->id() != type || expr.value.is_null(0)) return std::nullopt;
  return Reader<T>(expr.value)[0];
}

auto text(const Expr& expr) { return constant<std::string_view>(expr, arrow::Type::STRING); }
auto integer(const Expr& expr) { return constant<std::int64_t>(expr, arrow::Type::INT64); }
bool is_true(const Expr& expr) { return constant<bool>(expr, arrow::Type::BOOL).value_or(false); }

Meaning implying(Condition condition) { return {.if_true = std::move(condition)}; }

// The value is `start`, or unless `is_whole` begins with it.
Condition beginning_with(const Meaning& value, std::string_view start, bool is_whole) {
  if (value.column == nullptr) return Condition::always();
  const auto pieces = value.piece ? std::vector{start} : split(start, ',');
  Term term;
  for (std::size_t i = 0; i < std::min(pieces.size(), value.column->pieces); ++i) {
    if (!is_whole && pieces[i].size() < value.column->width) break;
    term.fields[{value.column->name, value.piece.value_or(i)}].values = {{std::string(pieces[i])}};
  }
  return Condition(std::move(term));
}

Condition equal(const Meaning& value, const Expr& wanted) {
  if (wanted.is_constant() && wanted.value.is_null(0)) return Condition::never();
  if (is_true(wanted)) return value.if_true;
  const auto whole = text(wanted);
  return whole ? beginning_with(value, *whole, true) : Condition::always();
}

class Interpreter {
 public:
  Interpreter(std::span<const Meaning> inputs, const Tracer::TableOf& table_of)
      : inputs_(inputs), table_of_(table_of) {}

  Meaning read(const Expr& expr) const {
    if (expr.kind == Expr::Kind::kColumn) {
      return std::cmp_less(expr.column, inputs_.size()) ? inputs_[expr.column] : Meaning{};
    }
    if (expr.kind == Expr::Kind::kAnd) {
      Condition all = Condition::always();
      for (const ExprPtr& each : expr.arguments) all = both(all, read(*each).if_true);
      return implying(std::move(all));
    }
    if (expr.kind == Expr::Kind::kOr) {
      Condition any = Condition::never();
      for (const ExprPtr& each : expr.arguments) any.add(read(*each).if_true);
      return implying(std::move(any));
    }
    if (expr.is_constant() && is_boolean(expr.type) && !is_true(expr)) {
      return implying(Condition::never());
    }
    if (expr.kind != Expr::Kind::kCall || expr.arguments.empty()) return {};
    if (!is_boolean(expr.type)) return read_value(expr);
    return implying(both(read_test(expr), bounds_on_unit(expr)));
  }

 private:
  Meaning read_value(const Expr& call) const {
    const auto& arguments = call.arguments;
    const Type& from = arguments[0]->type;
    const bool keeps_value =
        (is_text(from) && is_text(call.type)) || (is_integer(from) && is_integer(call.type));
    if (call.is_call("lower") || (call.is_call("CAST") && keeps_value)) return read(*arguments[0]);
    if (arguments.size() != 3) return {};

    Meaning whole = read(*arguments[0]);
    if (whole.column == nullptr || whole.piece) return {};
    const std::int64_t piece = piece_taken_by(call, static_cast<std::int64_t>(whole.column->width));
    if (piece < 0 || std::cmp_greater_equal(piece, whole.column->pieces)) return {};
    whole.piece = piece;
    return whole;
  }

  // Negative if the call does not take one whole piece.
  static std::int64_t piece_taken_by(const Expr& call, std::int64_t width) {
    const std::int64_t last = integer(*call.arguments[2]).value_or(-1);
    if (call.is_call("substr")) {
      const std::int64_t start = integer(*call.arguments[1]).value_or(0);
      return last == width && start > 0 && start % (width + 1) == 1 ? start / (width + 1) : -1;
    }
    if (text(*call.arguments[1]) != "," || last < 0) return -1;
    if (call.is_call("split_part")) return last - 1;
    return call.is_call("split_index") ? last : -1;
  }

  Condition read_test(const Expr& call) const {
    const Expr& first = *call.arguments.front();
    const Expr& last = *call.arguments.back();
    if (const auto table = table_of_(call)) return in_table(*table, last);
    if (call.is_call("IS TRUE")) return read(first).if_true;
    if (call.is_call("="))
      return first.is_constant() ? equal(read(last), first) : equal(read(first), last);
    if (call.is_call("IN")) {
      const Meaning value = read(first);
      Condition any = Condition::never();
      for (const ExprPtr& item : call.arguments | std::views::drop(1)) any.add(equal(value, *item));
      return any;
    }
    const auto pattern = text(last);
    if (!pattern) return Condition::always();
    if (call.is_call("starts_with")) return beginning_with(read(first), *pattern, false);
    if (!call.is_call("LIKE") && !call.is_call("ILIKE")) return Condition::always();
    const std::string_view start = pattern->substr(0, pattern->find_first_of("%_\\"));
    return beginning_with(read(first), call.is_call("ILIKE") ? ascii_lower(start) : start, false);
  }

  Condition in_table(const std::string& table, const Expr& keys) const {
    if (keys.is_call("ARRAY") || keys.is_call("make_array")) {
      Condition any = Condition::never();
      for (const ExprPtr& key : keys.arguments) any.add(in_table(table, *key));
      return any;
    }
    const Meaning key = read(keys);
    if (key.column == nullptr || (!key.piece && key.column->pieces > 1)) return Condition::always();
    Term term;
    term.fields[{key.column->name, key.piece.value_or(0)}].tables = {table};
    return Condition(std::move(term));
  }

  Condition bounds_on_unit(const Expr& test) const {
    Term term;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (!inputs_[i].is_unit) continue;
      const auto [min, max] = implied_bounds(test, static_cast<int>(i));
      term.first_unit = std::max(term.first_unit, min.value_or(term.first_unit));
      term.last_unit = std::min(term.last_unit, max.value_or(term.last_unit));
    }
    return Condition(std::move(term));
  }

  std::span<const Meaning> inputs_;
  const Tracer::TableOf& table_of_;
};

}  // namespace

Meaning meaning_of(const Expr& expr, std::span<const Meaning> inputs,
                   const Tracer::TableOf& table_of) {
  return Interpreter(inputs, table_of).read(expr);
}

}  // namespace penstock::sql
