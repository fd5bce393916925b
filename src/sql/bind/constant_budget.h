#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>

#include "sql/expr.h"
#include "sql/query.h"

namespace penstock::sql {

// Bounds the memory of the constants that are computed while queries are bound, since a few
// characters of SQL can make a large one. A constant counts for as long as something holds it.
class ConstantBudget {
 public:
  static constexpr std::size_t kMaxBytes = std::size_t{128} << 20U;

  // Null if the constant does not fit. The budget is then spent for good.
  ExprPtr admit(Expr constant);
  bool is_spent() const { return spent_; }

 private:
  std::shared_ptr<std::atomic<std::size_t>> held_ = std::make_shared<std::atomic<std::size_t>>();
  bool spent_ = false;
};

// As the other bind_query, for queries that share one budget. Only the first to pass it says so.
std::optional<Query> bind_query(const ParsedQuery& parsed, const Catalog& catalog,
                                const FunctionRegistry& functions, Diagnostics& diagnostics,
                                BindOptions options, ConstantBudget& budget);

}  // namespace penstock::sql
