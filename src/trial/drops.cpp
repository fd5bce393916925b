#include "trial/drops.h"

#include <algorithm>

#include <arrow/array/array_binary.h>
#include <arrow/array/array_nested.h>
#include <fmt/format.h>

#include "base/text/text.h"
#include "lookup/check_function.h"
#include "sql/bind/lookup.h"
#include "sql/exec/evaluator.h"
#include "sql/nested/lists.h"
#include "sql/numbers/beside_text.h"
#include "trial/values.h"

namespace penstock::trial {
namespace {

using sql::Expr;

class DropFinder {
 public:
  DropFinder(const Batch& batch, std::int32_t row, const KeysByTable& keys,
             sql::EvalContext& context)
      : evaluator_(batch, context),
        row_(std::vector{row}),
        position_(batch.positions[row]),
        keys_(keys) {}

  Result<> blame(const Expr& condition, Drop& drop) {
    if (condition.kind == Expr::Kind::kOr) {
      for (const sql::ExprPtr& term : condition.arguments) TRY(blame(*term, drop));
      return {};
    }
    if (condition.kind == Expr::Kind::kAnd) {
      // The later terms may fail for a row that the earlier ones guard against.
      for (const sql::ExprPtr& term : condition.arguments) {
        if (TRY(evaluator_.select(*term, row_)).empty()) return blame(*term, drop);
      }
    }
    Unmet& unmet = drop.emplace_back(on_one_line(condition.text));
    if (sql::nested::is_list(condition.type)) {
      unmet.condition = fmt::format("unnest({})", unmet.condition);
      add_value(condition, unmet.facts);
    } else {
      add_facts(condition, unmet.facts);
    }
    return {};
  }

 private:
  static void add(std::string fact, std::vector<std::string>& facts) {
    if (!std::ranges::contains(facts, fact)) facts.push_back(std::move(fact));
  }

  // Down to the values that are compared.
  void add_facts(const Expr& expr, std::vector<std::string>& facts) {
    if (const lookup::DynamicTable* table = lookup::table_checked_by(expr))
      return add_keys(*table, *expr.arguments[1], facts);
    if (expr.is_constant()) return;
    const bool is_test = sql::is_boolean(expr.type) && !expr.arguments.empty() && !expr.is_remote &&
                         !expr.is_call(sql::kJoinedValue) && !expr.is_call(".");
    // The binder adds conversions, which have no text of their own.
    const bool is_conversion =
        expr.is_call(sql::numbers::kNumberKey) ||
        (expr.arguments.size() == 1 && expr.arguments.front()->span == expr.span);
    if (!is_test && !is_conversion) return add_value(expr, facts);
    for (const sql::ExprPtr& argument : expr.arguments) add_facts(*argument, facts);
  }

  // A value that the query itself never computed may fail.
  void add_value(const Expr& expr, std::vector<std::string>& facts) {
    if (const auto value = evaluator_.evaluate(expr, row_)) {
      add(fmt::format("{} is {}", on_one_line(expr.text),
                      abridged(spelled(*value->array(), value->slot(0)))),
          facts);
    }
  }

  void add_keys(const lookup::DynamicTable& table, const Expr& key,
                std::vector<std::string>& facts) {
    const auto value = evaluator_.evaluate(key, row_);
    if (!value || value->is_null(0)) return add_value(key, facts);
    const bool is_list = sql::nested::is_list(value->type());
    const sql::ArrayPtr texts =
        is_list ? static_cast<const arrow::ListArray&>(*value->array()).value_slice(value->slot(0))
                : value->array()->Slice(value->slot(0), 1);
    if (texts->length() == 0) add_value(key, facts);
    for (const auto text : static_cast<const arrow::StringArray&>(*texts)) {
      if (!text) continue;
      add(fmt::format("{} {} {}, which {}", on_one_line(key.text), is_list ? "has" : "is",
                      abridged(spelled_text(*text)),
                      keys_.at(table.name()).describe(*text, position_)),
          facts);
    }
  }

  sql::Evaluator evaluator_;
  sql::Selection row_;
  Position position_;
  const KeysByTable& keys_;
};

}  // namespace

Result<Drop> find_drop(const Expr& cause, const Batch& batch, std::int32_t row,
                       const KeysByTable& keys, sql::EvalContext& context) {
  Drop drop;
  TRY(DropFinder(batch, row, keys, context).blame(cause, drop));
  return drop;
}

}  // namespace penstock::trial
