#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/batch.h"
#include "base/diagnostics.h"
#include "base/error.h"
#include "sql/exec/context.h"
#include "sql/exec/selection.h"
#include "sql/exec/vector.h"
#include "sql/exec/writer.h"
#include "sql/types.h"

namespace penstock::sql {

// One run of a kernel over the rows that reached it: at least one, numbered from 0.
struct Invocation {
  std::span<const Vector> arguments;
  const Type& type;  // Of the result.
  const Batch& batch;
  const Selection& selection;
  EvalContext& context;

  std::int64_t size() const { return selection.size(); }
  const std::string& stream() const { return batch.stream; }
  Position position(std::int64_t row) const { return batch.positions[selection[row]]; }
  // Blames a row. The evaluator adds the expression's text to any error.
  std::unexpected<Error> fail_at(std::int64_t row, Error error) const;
};

// Gives a value for each row. Several threads may call it at once, so whatever changes belongs in
// the context's scratch slots.
using Kernel = std::function<Result<Vector>(const Invocation&)>;

struct Expr;
using ExprPtr = std::shared_ptr<const Expr>;
class ExprBuilder;

// A function made specific to the arguments of one call.
struct Binding {
  Type type;
  Kernel kernel;
  // If set, the kernel gets only this many arguments; the rest are constants that it has compiled.
  std::optional<std::size_t> leading_arguments;
  // If set, the call stands for this expression, and the other members are unused.
  ExprPtr rewritten;
};

// A call as it is being bound. Methods that can fail report the mistake themselves.
class Call {
 public:
  Call(ExprBuilder& builder, std::string_view name, std::string_view signature, Span span,
       std::vector<ExprPtr>& arguments)
      : builder_(builder), name_(name), signature_(signature), span_(span), arguments_(arguments) {}

  std::string_view name() const { return name_; }
  Span span() const { return span_; }
  std::size_t size() const { return arguments_.size(); }

  // For a function that is written in terms of other expressions.
  ExprBuilder& builder() { return builder_; }
  std::vector<ExprPtr>& arguments() { return arguments_; }

  const Type& type(std::size_t argument) const;
  Span span(std::size_t argument) const;
  // The value, if it is known before any row is; otherwise null.
  const Vector* constant(std::size_t argument) const;

  bool expect_count(std::size_t least, std::size_t most = SIZE_MAX);
  // Checks the count, then coerces each argument. The last `optional` ones may be left out.
  bool expect(std::initializer_list<Type> types, std::size_t optional = 0);
  // Converts an argument if that needs no CAST: from NULL, or to a wider number.
  bool coerce(std::size_t argument, const Type& to);
  // Converts an argument as CAST does.
  bool cast(std::size_t argument, const Type& to);
  // If any argument is big, makes literals such as 1e18 and 0.1 exact.
  void keep_literals_exact();
  // Demands constant text that is not NULL.
  std::optional<std::string> constant_text(std::size_t argument);

  std::nullopt_t error(Span span, std::string message, std::string hint = {});

 private:
  ExprBuilder& builder_;
  std::string_view name_;
  std::string_view signature_;
  Span span_;
  std::vector<ExprPtr>& arguments_;
};

// Empty after reporting a mistake, or if the type cannot be known; the query is then not bound.
// "sql/scalar.h" makes one from a plain C++ function.
using BindFunction = std::function<std::optional<Binding>(Call&)>;

struct Example {
  std::string expression;
  std::string result;  // As JSON, the way rows are printed.
};

struct Function {
  std::string name;  // Lower case. For an operator, its symbol or its upper-case keywords.
  std::vector<std::string> aliases;
  std::string signature;
  std::string description;
  Example example;
  // The same arguments may give another result later, so calls are never folded.
  bool is_volatile = false;
  // It asks another machine about the row, so calls are never folded, and come as late as they can.
  bool is_remote = false;
  // A row may never reach the arguments after the first, so a bad constant there fails no plan.
  bool is_lazy = false;
  BindFunction bind;
  std::string family;  // Set by the registry.

  bool is_operator() const { return name[0] != '_' && (name[0] < 'a' || name[0] > 'z'); }
};

}  // namespace penstock::sql
