#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "engine/plan/plan.h"

namespace penstock::engine {

enum class Among : std::uint8_t { kOneChain, kAllForks };

// Columns of a source or transform that cannot have one value in blocks of two heights, such as a
// dataset's `id` and text that is built around it. It may miss some.
std::set<std::string> block_columns_of(const Plan& plan, const std::string& node,
                                       Among blocks = Among::kOneChain);

std::map<std::string, ColumnFacts> column_facts_of(const Plan& plan, const std::string& node);

}  // namespace penstock::engine
