#pragma once

#include <cstddef>

namespace penstock::sql {

inline constexpr std::size_t kMaxSqlBytes = std::size_t{8} << 20U;
// Of parentheses, calls, operators and subqueries. AND, OR, IN, CASE and UNION ALL are flat lists.
inline constexpr int kMaxNesting = 200;
inline constexpr std::size_t kMaxJoins = 32;
inline constexpr std::size_t kMaxSelects = 1000;
// BETWEEN and `CASE operand` repeat their operand, so nesting them multiplies the work.
inline constexpr std::size_t kMaxExpressionNodes = 2'000'000;

}  // namespace penstock::sql
