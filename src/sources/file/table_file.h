#pragma once

#include <cstddef>
#include <string>

#include "base/batch.h"
#include "base/error.h"
#include "base/log.h"

namespace penstock::sources::file {

inline constexpr std::size_t kMaxTableBytes = std::size_t{1} << 30U;

// Reads a whole file, in the format that its ending names. Row n, from 1, has position n:0.
Result<Batch> read_table(const std::string& path, std::string stream, const Log& log);

}  // namespace penstock::sources::file
