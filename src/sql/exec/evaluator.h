#pragma once

#include <vector>

#include "base/batch.h"
#include "base/error.h"
#include "sql/exec/context.h"
#include "sql/exec/selection.h"
#include "sql/expr.h"

namespace penstock::sql {

// Evaluates expressions over one batch, a column at a time.
class Evaluator {
 public:
  Evaluator(const Batch& batch, EvalContext& context) : batch_(batch), context_(context) {}

  // `rows` is not empty.
  Result<Vector> evaluate(const Expr& expr, const Selection& rows);
  // Those of `rows` for which a boolean expression is true.
  Result<Selection> select(const Expr& condition, const Selection& rows);

 private:
  // The values of the rows that took one arm of a CASE or COALESCE.
  struct Piece {
    Selection rows;
    Vector values;
  };

  Result<Vector> call(const Expr& expr, const Selection& rows);
  Result<Vector> connective(const Expr& expr, const Selection& rows);
  Result<Vector> choose(const Expr& expr, const Selection& rows);
  Result<Vector> coalesce(const Expr& expr, const Selection& rows);
  // A later piece overrides an earlier one.
  Result<Vector> merge(const std::vector<Piece>& pieces, const Selection& rows) const;

  const Batch& batch_;
  EvalContext& context_;
};

}  // namespace penstock::sql
