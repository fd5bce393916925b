#pragma once

#include <filesystem>
#include <string_view>

#include "base/environment.h"
#include "base/error.h"

// Penstock's folders: under PENSTOCK_HOME, or else the XDG ones. None of them may exist yet.
namespace penstock::config {

// Where a pipeline keeps local state.
Result<std::filesystem::path> state_folder(const Environment& environment,
                                           std::string_view pipeline);
// In that folder: the positions and journals of sinks whose destinations cannot hold them.
inline constexpr std::string_view kSinksFolder = "sinks";

// Secrets and chains.
Result<std::filesystem::path> config_folder(const Environment& environment);

// The local database.
Result<std::filesystem::path> data_folder(const Environment& environment);

// The chain cache.
Result<std::filesystem::path> cache_folder(const Environment& environment);

// The definitions and logs of background pipelines. No pipeline's state folder lies in it.
Result<std::filesystem::path> background_folder(const Environment& environment);

}  // namespace penstock::config
