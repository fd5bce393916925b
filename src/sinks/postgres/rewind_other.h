#pragma once

#include <stop_token>

#include "sinks/postgres/destination.h"

namespace penstock::sinks::pg {

// See connector::Sink. If the other sink runs after all, its next commit fails, and it resumes.
Result<bool> rewind_other(const Destination& to, const connector::StoredSink& other,
                          const connector::Cursor& from, const connector::Rewind& rewind,
                          std::stop_token stop);

}  // namespace penstock::sinks::pg
