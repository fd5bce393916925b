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
  bool is_required = false;      // There, as a term that every row must pass.
  std::set<std::string> tables;  // The catalog's names of those whose rows reach it.
};

// They point into `query`.
std::vector<CallSite> volatile_calls(const Query& query);

// Likewise, each call of a remote function that is evaluated.
std::vector<CallSite> remote_calls(const Query& query);
bool has_remote_call(const Expr& expr);

// While a kernel runs: the volatile calls that read the same rows, its own among them. A function
// that waits for a database can do their work in the same round trip.
std::vector<const Expr*>& neighbouring_calls(EvalContext& context);
void set_neighbouring_calls(EvalContext& context, const Step& step, bool before_unnest);

// If set, those calls are made for all rows that reach a step, also where AND, OR or CASE would
// skip them, unless an argument could fail.
bool& skips_no_calls(EvalContext& context);
std::vector<const Expr*> calls_not_to_skip(EvalContext& context);

}  // namespace penstock::sql
