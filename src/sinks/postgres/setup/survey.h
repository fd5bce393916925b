#pragma once

#include <stop_token>

#include "connector/sink.h"
#include "sinks/postgres/writer.h"

namespace penstock::sinks::pg {

// After `check_sink`. It changes nothing.
Result<connector::Survey> survey(const Destination& to, bool starts_over, std::stop_token stop);

// See connector::Sink. If the other sink runs after all, its next commit fails, and it resumes.
Result<bool> rewind_other(const Destination& to, const connector::StoredSink& other,
                          const connector::Cursor& from, const connector::Rewind& rewind,
                          const Log& log, std::stop_token stop);

}  // namespace penstock::sinks::pg
