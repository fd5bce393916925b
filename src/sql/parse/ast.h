#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/diagnostics.h"

namespace penstock::sql::ast {

// Folded to lower case unless it was quoted.
using Name = Located<std::string>;

struct TypeName {
  std::string name;  // Upper case; a list type ends in "[]".
  std::vector<std::int64_t> parameters;
  Span span;
};

struct Expr {
  enum class Kind : std::uint8_t {
    kNull,
    kBoolean,   // `text` is "true" or "false".
    kNumber,    // `text` is as written, with any minus sign.
    kString,    // `text` is the value.
    kName,      // `path` is a column, perhaps after its table and before struct fields.
    kFunction,  // `text` is the name in lower case.
    // `text` is the name in the registry. Access is "." or "[]", and an array literal "ARRAY".
    kOperator,
    kAnd,
    kOr,
    kBetween,     // The value and both bounds.
    kIn,          // The value, then the list.
    kCase,        // Pairs of condition and result, then the ELSE result.
    kSimpleCase,  // The operand, pairs of value and result, then the ELSE result.
    kCast,
    kTryCast,
  };

  Kind kind = Kind::kNull;
  Span span;
  std::string text;
  std::vector<Expr> operands;
  std::vector<Name> path;
  TypeName type;  // The target of a cast.
  int height = 1;
};

struct SelectItem {
  Span span;
  std::optional<Expr> expression;  // Empty for `*`.
  std::optional<Name> alias;
  std::optional<Name> qualifier;  // The t of `t.*`.
  std::vector<Name> except;
};

struct From {
  Located<std::string> name;         // As written, with its dots; empty for a subquery.
  std::optional<std::size_t> block;  // The subquery or WITH query; empty for a node.
  std::optional<Name> alias;
};

struct Join {
  From table;
  bool is_left = false;
  Expr on;
};

struct Select {
  Span span;
  std::optional<Span> distinct;
  std::vector<SelectItem> items;
  std::optional<From> from;
  std::vector<Join> joins;
  std::optional<Expr> where;
};

// One SELECT, or several joined by UNION ALL.
struct Block {
  std::vector<Select> branches;
};

// Subqueries and WITH queries come before the blocks that read them; the last block is the query.
struct Statement {
  std::string text;
  std::vector<Block> blocks;
};

}  // namespace penstock::sql::ast
