#pragma once

#include <string>
#include <string_view>

#include "base/environment.h"
#include "base/error.h"

namespace penstock::ops {

// For a valid pipeline with `use_dedicated_ip: true`, lines that say from which address each of its
// databases sees this machine connect. Empty for any other.
Result<std::string> describe_client_addresses(std::string_view pipeline_text,
                                              const Environment& environment);

}  // namespace penstock::ops
