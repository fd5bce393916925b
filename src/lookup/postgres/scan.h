#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string_view>

#include "lookup/postgres/layout.h"

namespace penstock::lookup::pg {

// Streams `SELECT key, hash FROM table` by COPY, as the keys are stored, leaving out NULL.
Result<> scan_keys(postgres::Connection& connection, const Layout& layout,
                   const std::function<void(std::string_view, std::uint64_t)>& visit,
                   std::stop_token stop);

}  // namespace penstock::lookup::pg
