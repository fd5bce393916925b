#pragma once

#include <stop_token>

#include "engine/sink.h"
#include "sinks/postgres/writer.h"

namespace penstock::sinks::pg {

// After `check_sink`. It changes nothing.
Result<engine::Survey> survey(const Destination& to, bool starts_over, std::stop_token stop);

}  // namespace penstock::sinks::pg
