#pragma once

#include <span>
#include <string>
#include <string_view>

#include "sql/query.h"

namespace penstock::sql {

// The query without its layout, comments and the case of its words. Digests of it are stored, so
// it must not change.
std::string canonical_text(const ParsedQuery& query);

// The same for a query and those that feed it, less their columns that nothing mentions.
std::string canonical_lineage(const ParsedQuery& last, std::span<const ParsedQuery> feeders);

// The same for what parse_filter gave, less the terms that only bound `column` by numbers.
std::string canonical_filter(const ParsedQuery& filter, std::string_view column);

}  // namespace penstock::sql
