#pragma once

// Reads one expression for what it says about the source's row.

#include <map>
#include <optional>
#include <span>
#include <string>

#include "sql/analyze/condition.h"
#include "sql/analyze/trace.h"
#include "sql/expr.h"

namespace penstock::sql {

// What is known of a value.
struct Meaning {
  const SearchColumn* column = nullptr;  // It equals this column of the source,
  std::optional<std::size_t> piece;      // or this piece of it, or NULL or '' if that is missing.
  bool is_unit = false;
  const Expr* constant = nullptr;
  // Of a decoded log, or its event's name: each name that it can have, and what holds then.
  std::optional<std::multimap<std::string, Term>> events;
  Condition if_true = Condition::always();
  Condition if_false = Condition::always();
  Condition if_present = Condition::always();  // What holds unless it is NULL.
};

// `inputs` has an entry for each column that the expression can read, except unnested ones.
Meaning meaning_of(const Expr& expr, std::span<const Meaning> inputs, const Tracer::Calls& calls);

}  // namespace penstock::sql
