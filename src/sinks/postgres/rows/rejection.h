#pragma once

#include <string>

#include "base/error.h"
#include "sinks/postgres/rows/changes.h"

namespace penstock::sinks::pg {

// Whether some row's values may be to blame, so that the others could be written without it.
bool is_rejection(const Error& error);
std::unexpected<Error> reject(std::string message, std::string hint = {});

// Rejects a delete without a key, and a key with a NULL, which nothing could find again.
Result<> check_keys(Changes changes, const std::vector<std::string>& key);

}  // namespace penstock::sinks::pg
