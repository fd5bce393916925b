#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/diagnostics.h"
#include "sql/exec/cast.h"
#include "sql/expr.h"
#include "sql/registry.h"

namespace penstock::sql {

class ConstantBudget;

// Makes typed expressions: checks types, inserts conversions and folds constants. A null ExprPtr
// stands for a mistake that is already reported; given one, a method returns null in silence.
class ExprBuilder {
 public:
  // While it lives, a constant that fails to fold is left to fail when a row reaches it.
  class Guard {
   public:
    explicit Guard(ExprBuilder& builder) : builder_(builder) { ++builder_.guards_; }
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;
    ~Guard() { --builder_.guards_; }

   private:
    ExprBuilder& builder_;
  };

  ExprBuilder(std::string_view sql, const FunctionRegistry& functions, Diagnostics& diagnostics,
              ConstantBudget& budget)
      : sql_(sql), functions_(functions), diagnostics_(diagnostics), budget_(budget) {}

  ExprPtr column(const arrow::Schema& schema, int index, Span span);
  ExprPtr constant(Result<Vector> value, Span span, ExprPtr exact = nullptr);
  ExprPtr function(std::string_view name, Span span, std::vector<ExprPtr> arguments);
  ExprPtr apply_operator(std::string_view name, Span span, std::vector<ExprPtr> operands);
  // A call of a kernel that the registry does not list.
  ExprPtr apply(std::string_view name, Binding binding, Span span, ExprPtr value);
  // The same for one that is never folded. It gets only the first of the arguments.
  ExprPtr apply_volatile(std::string_view name, Binding binding, Span span,
                         std::vector<ExprPtr> arguments);
  ExprPtr cast(ExprPtr value, const Type& to, Span span, OnBadValue policy);
  // The same value, which messages show as what is written there.
  ExprPtr written_at(const ExprPtr& value, Span span);
  // A cast that the user did not write.
  ExprPtr convert(const ExprPtr& value, const Type& to);
  // `clause` names what demands a boolean.
  ExprPtr condition(const ExprPtr& value, std::string_view clause);

  // `kind` is kAnd or kOr.
  ExprPtr connective(Expr::Kind kind, Span span, std::vector<ExprPtr> terms);
  // Pairs of condition and result, then the result for all other rows.
  ExprPtr choice(Span span, std::vector<ExprPtr> arms);
  ExprPtr coalesce(Span span, std::vector<ExprPtr> candidates);

  using TypeRule = Type (*)(const Type&, const Type&);
  // Converts the values to the type that `rule` finds for them. False after a mistake.
  bool unify(std::span<ExprPtr> values, std::string_view what, TypeRule rule = common_type);
  bool is_lazy(std::string_view function) const;

  std::string_view written(Span span) const { return sql_.substr(span.offset, span.length); }
  bool has_unbound_call() const { return has_unbound_call_; }
  Diagnostics& diagnostics() { return diagnostics_; }
  std::nullptr_t error(Span span, std::string message, std::string hint = {});

 private:
  ExprPtr call(const Function& function, Span span, std::vector<ExprPtr> arguments);
  std::vector<ExprPtr> merge_equalities(std::span<const ExprPtr> terms);
  ExprPtr finish(Expr expr);
  ExprPtr fold(Expr expr);

  std::string_view sql_;
  const FunctionRegistry& functions_;
  Diagnostics& diagnostics_;
  ConstantBudget& budget_;
  int guards_ = 0;
  bool has_unbound_call_ = false;
};

// If any of the values is big, replaces literals with their exact form.
void keep_literals_exact(std::span<ExprPtr> values);

}  // namespace penstock::sql
