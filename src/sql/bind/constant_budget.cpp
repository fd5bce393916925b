#include "sql/bind/constant_budget.h"

#include <utility>

#include <arrow/util/byte_size.h>

namespace penstock::sql {

ExprPtr ConstantBudget::admit(Expr constant) {
  const auto bytes =
      static_cast<std::size_t>(arrow::util::TotalBufferSize(*constant.value.array()));
  spent_ = spent_ || *held_ + bytes > kMaxBytes;
  if (spent_) return nullptr;
  *held_ += bytes;
  return {new Expr(std::move(constant)), [held = held_, bytes](const Expr* expr) {
            *held -= bytes;
            delete expr;
          }};
}

}  // namespace penstock::sql
