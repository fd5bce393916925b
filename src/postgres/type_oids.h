#pragma once

// The numbers of Postgres's built-in types, which never change.

#include "postgres/connection.h"

namespace penstock::postgres::oid {

inline constexpr TypeOid kBool = 16;
inline constexpr TypeOid kInt8 = 20;
inline constexpr TypeOid kInt2 = 21;
inline constexpr TypeOid kInt4 = 23;
inline constexpr TypeOid kText = 25;
inline constexpr TypeOid kFloat4 = 700;
inline constexpr TypeOid kFloat8 = 701;
inline constexpr TypeOid kVarchar = 1043;
inline constexpr TypeOid kDate = 1082;
inline constexpr TypeOid kTimestamp = 1114;
inline constexpr TypeOid kTimestampTz = 1184;
inline constexpr TypeOid kInterval = 1186;
inline constexpr TypeOid kNumeric = 1700;

}  // namespace penstock::postgres::oid
