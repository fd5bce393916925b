#pragma once

#include <stop_token>

#include "engine/sink.h"
#include "sinks/postgres/writer.h"

namespace penstock::sinks::pg {

// After `check_sink`. It changes nothing.
Result<engine::Survey> survey(const Destination& to, bool starts_over, std::stop_token stop);

// See engine::Sink. If the other sink runs after all, its next commit fails, and it resumes.
Result<bool> rewind_other(const Destination& to, const engine::StoredSink& other,
                          const engine::Cursor& from, const engine::Rewind& rewind, const Log& log,
                          std::stop_token stop);

}  // namespace penstock::sinks::pg
