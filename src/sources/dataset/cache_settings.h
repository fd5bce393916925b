#pragma once

#include "base/environment.h"
#include "base/error.h"
#include "evm/cache/chain_cache.h"

namespace penstock::sources {

// From the PENSTOCK_CACHE_ variables. Its folder is empty if the user has no home.
Result<evm::CacheOptions> read_cache_options(const Environment& environment);

}  // namespace penstock::sources
