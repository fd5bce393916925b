#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string_view>

#include "lookup/postgres/layout.h"

namespace penstock::lookup::pg {

using VisitRow =
    std::function<void(std::string_view key, std::uint64_t hash, std::string_view values)>;

// Streams the table by COPY, with the keys as they are stored, leaving out NULL.
Result<> scan_keys(postgres::Connection& connection, const Layout& layout, const VisitRow& visit,
                   std::stop_token stop);

}  // namespace penstock::lookup::pg
