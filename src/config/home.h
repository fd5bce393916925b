#pragma once

#include <filesystem>
#include <string_view>

#include "base/environment.h"
#include "base/error.h"

namespace penstock::config {

// Where a pipeline keeps local state. The folder may not exist yet.
Result<std::filesystem::path> state_folder(const Environment& environment,
                                           std::string_view pipeline);

}  // namespace penstock::config
