#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "base/diagnostics.h"
#include "sql/function.h"

namespace penstock::sql {

// A typed expression. Conversions are explicit calls of "CAST", BETWEEN is two comparisons, and
// NOT IN and the like are a call of "NOT".
struct Expr {
  enum class Kind : std::uint8_t {
    kColumn,
    kConstant,
    kCall,
    // In these, an argument is evaluated only for the rows that the earlier ones left undecided.
    kAnd,
    kOr,
    kCase,  // Pairs of condition and result, then the result for all other rows.
    kCoalesce,
  };

  Kind kind = Kind::kConstant;
  Type type;
  std::string name;  // A column's real name, or a function's or operator's registered one.
  std::vector<ExprPtr> arguments;

  int column = 0;  // kColumn: its place in the step's input.
  Vector value;    // kConstant.
  ExprPtr exact;   // kConstant: a literal of type DOUBLE, again as a big number.

  Kernel kernel;                     // kCall.
  std::size_t kernel_arguments = 0;  // kCall: how many of the arguments the kernel takes.

  Span span;
  std::string text;          // As written, shortened for messages.
  bool is_volatile = false;  // Here or in any argument.
  bool is_remote = false;    // This call itself.
  std::size_t weight = 1;    // The nodes below and at this one; a shared node counts each time.

  bool is_constant() const { return kind == Kind::kConstant; }
  bool is_call(std::string_view function) const { return kind == Kind::kCall && name == function; }
};

}  // namespace penstock::sql
