#include "sql/analyze/calls.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "sql/bind/lookup.h"

namespace penstock::sql {
namespace {

constexpr auto kInfallible = std::to_array<std::string_view>(
    {"||", "ARRAY", "concat", "lower", "make_array", "right", "split_index"});

bool cannot_fail(const ExprPtr& expr) {
  return (expr->kind != Expr::Kind::kCall || std::ranges::contains(kInfallible, expr->name)) &&
         std::ranges::all_of(expr->arguments, cannot_fail);
}

bool negates(const Expr& expr) {
  const auto has_constant = [&](bool truth) {
    return std::ranges::any_of(expr.arguments, [&](const ExprPtr& side) {
      return side->is_constant() && is_boolean(side->type) && !side->value.is_null(0) &&
             Reader<bool>(side->value)[0] == truth;
    });
  };
  // A LEFT JOIN gives NULL where its check fails.
  return expr.is_call("NOT") || expr.is_call("IS FALSE") || expr.is_call("IS NULL") ||
         (expr.is_call("=") && has_constant(false)) || (expr.is_call("<>") && has_constant(true));
}

void collect(const ExprPtr& expr, bool negated, std::vector<CallSite>& sites) {
  // A conjunction that trim_plan made does not say whether it is volatile.
  if (!expr || (!expr->is_volatile && expr->kind != Expr::Kind::kAnd)) return;
  if (expr->kind == Expr::Kind::kCall) sites.push_back({expr.get(), negated});
  for (const ExprPtr& argument : expr->arguments) {
    collect(argument, negated != negates(*expr), sites);
  }
}

bool is_term_of(const Expr& filter, const Expr* call) {
  if (filter.kind != Expr::Kind::kAnd) return &filter == call;
  return std::ranges::any_of(filter.arguments, [&](auto& term) { return is_term_of(*term, call); });
}

std::vector<CallSite> calls_in(const Step& step, bool before_unnest, bool after_unnest) {
  const auto& project = std::get<Project>(step.action);
  std::vector<CallSite> sites;
  if (before_unnest) {
    collect(project.filter, false, sites);
    for (CallSite& site : sites) {
      site.filters = true;
      site.is_required = is_term_of(*project.filter, site.call);
    }
    for (const ExprPtr& list : project.unnested) collect(list, false, sites);
  }
  for (std::size_t i = 0; after_unnest && i < project.columns.size(); ++i) {
    if (step.read[i]) collect(project.columns[i], false, sites);
  }
  return sites;
}

void collect_remote(const ExprPtr& expr, std::vector<CallSite>& sites) {
  if (!expr) return;
  if (expr->is_remote) sites.push_back({expr.get()});
  for (const ExprPtr& argument : expr->arguments) collect_remote(argument, sites);
}

std::vector<CallSite> calls_by_step(const Query& query,
                                    std::vector<CallSite> (*calls_of)(const Step&)) {
  std::vector<CallSite> all;
  std::vector<std::set<std::string>> tables;  // By step.
  for (const Step& step : query.plan().steps) {
    std::set<std::string> read;
    if (const auto* scan = std::get_if<Scan>(&step.action)) read = {scan->table};
    if (const auto* merged = std::get_if<Union>(&step.action)) {
      for (const StepId input : merged->inputs) read.insert_range(tables[input]);
    }
    if (const auto* project = std::get_if<Project>(&step.action); project && step.needed) {
      read = tables[project->input];
      for (CallSite& site : calls_of(step)) {
        site.tables = read;
        all.push_back(std::move(site));
      }
    }
    tables.push_back(std::move(read));
  }
  return all;
}

}  // namespace

std::vector<CallSite> volatile_calls(const Query& query) {
  return calls_by_step(query, [](const Step& step) { return calls_in(step, true, true); });
}

std::vector<CallSite> remote_calls(const Query& query) {
  return calls_by_step(query, [](const Step& step) {
    const auto& project = std::get<Project>(step.action);
    std::vector<CallSite> sites;
    collect_remote(project.filter, sites);
    for (const ExprPtr& list : project.unnested) collect_remote(list, sites);
    for (std::size_t i = 0; i < project.columns.size(); ++i) {
      if (step.read[i]) collect_remote(project.columns[i], sites);
    }
    return sites;
  });
}

bool has_remote_call(const Expr& expr) {
  return expr.is_remote || std::ranges::any_of(expr.arguments, [](const ExprPtr& one) {
           return has_remote_call(*one);
         });
}

std::vector<const Expr*>& neighbouring_calls(EvalContext& context) {
  return context.scratch<std::vector<const Expr*>>(nullptr);
}

void set_neighbouring_calls(EvalContext& context, const Step& step, bool before_unnest) {
  const bool same_rows = std::get<Project>(step.action).unnested.empty();
  std::vector<const Expr*>& calls = neighbouring_calls(context);
  calls.clear();
  for (const CallSite& site : calls_in(step, before_unnest, !before_unnest || same_rows)) {
    calls.push_back(site.call);
  }
}

bool& skips_no_calls(EvalContext& context) { return context.scratch<bool>(&kInfallible); }

std::vector<const Expr*> calls_not_to_skip(EvalContext& context) {
  if (!skips_no_calls(context)) return {};
  std::vector<const Expr*> calls = neighbouring_calls(context);
  std::erase_if(calls, [](const Expr* call) {
    return call->is_call(kJoinedValue) || !std::ranges::all_of(call->arguments, cannot_fail);
  });
  return calls;
}

}  // namespace penstock::sql
