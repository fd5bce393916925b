#pragma once

#include <string_view>

#include "evm/functions/functions.h"

namespace penstock::evm {

// What fetch_abi gives for an address when offline. No real reply can be this.
inline constexpr std::string_view kUnfetchedAbi{"\0unfetched", 10};

sql::Function log_decode_function(const FunctionOptions& options);
sql::Function fetch_abi_function(const FunctionOptions& options);

// Reports an error from outside the binder at one of the call's arguments.
std::nullopt_t blame(sql::Call& call, std::size_t argument, std::string_view what, Error error);

}  // namespace penstock::evm
