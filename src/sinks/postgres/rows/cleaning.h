#pragma once

#include <cstdint>

#include "base/batch.h"
#include "base/error.h"

namespace penstock::sinks::pg {

// Replaces NUL and ill-formed UTF-8, which Postgres cannot hold, with U+FFFD. Returns how many
// texts had any. Those within lists, structs and maps count too, and are replaced as they become
// JSON.
Result<std::int64_t> clean_texts(Batch& batch);

}  // namespace penstock::sinks::pg
