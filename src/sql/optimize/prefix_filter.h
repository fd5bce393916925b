#pragma once

#include <optional>
#include <string_view>

#include "base/batch.h"
#include "sql/exec/selection.h"
#include "sql/expr.h"

namespace penstock::sql {

// A condition that only the start of a text column decides, as a test of a log's first topic is:
// `split_index(column, ',', 0) = 'text'` or `column LIKE 'text%'`. It selects rows in one pass,
// without making the pieces, and reads just one cache line of most rows that fail.
class PrefixFilter {
 public:
  // Empty for any other condition. It refers to the condition's constants.
  static std::optional<PrefixFilter> of(const Expr& condition);

  Selection select(const Batch& batch, const Selection& rows) const;

 private:
  PrefixFilter(int column, std::string_view prefix, std::optional<char> delimiter)
      : column_(column), prefix_(prefix), delimiter_(delimiter) {}

  static std::optional<PrefixFilter> of_first_piece(const Expr& split, const Expr& wanted);

  int column_;
  std::string_view prefix_;
  std::optional<char> delimiter_;  // If set, it or the end must follow the prefix.
};

}  // namespace penstock::sql
