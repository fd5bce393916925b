#pragma once

// Finds the calls of volatile functions in a bound query.

#include <set>
#include <string>
#include <vector>

#include "sql/exec/context.h"
#include "sql/plan.h"

namespace penstock::sql {

struct CallSite {
  const Expr* call;
  bool negated = false;          // Under NOT, or compared with false.
  bool filters = false;          // In WHERE.
  std::set<std::string> tables;  // The catalog's names of those whose rows reach it.
};

// They point into `query`.
std::vector<CallSite> volatile_calls(const Query& query);

// While a kernel runs: the volatile calls that read the same rows, its own among them. A function
// that waits for a database can do their work in the same round trip.
std::vector<const Expr*>& neighbouring_calls(EvalContext& context);
void set_neighbouring_calls(EvalContext& context, const Step& step, bool before_unnest);

}  // namespace penstock::sql
