#pragma once

#include <stop_token>

#include "connector/sink.h"
#include "sinks/postgres/destination.h"

namespace penstock::sinks::pg {

// After `check_sink`. It changes nothing.
Result<connector::Survey> survey(const Destination& to, bool starts_over, std::stop_token stop);

}  // namespace penstock::sinks::pg
