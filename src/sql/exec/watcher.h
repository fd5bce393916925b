#pragma once

#include "base/batch.h"
#include "base/error.h"
#include "sql/exec/context.h"
#include "sql/exec/selection.h"
#include "sql/expr.h"

namespace penstock::sql {

// Looks into the queries of one context, when rows are tried out. A running pipeline has none.
class Watcher {
 public:
  virtual ~Watcher() = default;

  // `cause` is a condition that these rows fail, or a list that gives them nothing to unnest.
  virtual Result<> dropped(const Expr& cause, const Batch& batch, const Selection& rows,
                           EvalContext& context) = 0;
  // In place of the kernel of a call that asks another machine.
  virtual Result<Vector> call_remote(const Expr& call, const Invocation& rows) = 0;
};

inline Watcher*& watcher_of(EvalContext& context) { return context.scratch<Watcher*>(nullptr); }

}  // namespace penstock::sql
