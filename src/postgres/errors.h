#pragma once

#include <string_view>

#include "base/error.h"

namespace penstock::postgres {

inline constexpr std::string_view kUndefinedTable = "42P01";
inline constexpr std::string_view kLacksRights = "42501";
inline constexpr std::string_view kUniqueViolation = "23505";
inline constexpr std::string_view kExclusionViolation = "23P01";
inline constexpr std::string_view kInternalError = "XX000";

// By statement_timeout, transaction_timeout or an administrator.
constexpr bool is_cancellation(std::string_view sqlstate) {
  return sqlstate == "57014" || sqlstate == "25P04";
}

// Decides from a SQLSTATE whether trying again can help, and what the user can do if not.
Error classify(std::string_view sqlstate, std::string message);

// The same for a failed connection attempt, given libpq's verbose message.
Error classify_connection_failure(std::string_view verbose_message);

}  // namespace penstock::postgres
