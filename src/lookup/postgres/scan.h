#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string_view>

#include "lookup/postgres/layout.h"

namespace penstock::lookup::pg {

// Streams `SELECT key, hash FROM table` by COPY, leaving out NULL. `key` is an expression.
Result<> scan_keys(postgres::Connection& connection, const Layout& layout, std::string_view key,
                   const std::function<void(std::string_view, std::uint64_t)>& visit,
                   std::stop_token stop);

}  // namespace penstock::lookup::pg
