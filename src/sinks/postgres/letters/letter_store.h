#pragma once

#include <memory>
#include <stop_token>
#include <vector>

#include "connector/dead_letters.h"
#include "sinks/postgres/setup/sink_setup.h"

namespace penstock::sinks::pg {

// One for the sink, and one for each of its shards.
Result<std::vector<std::shared_ptr<connector::DeadLetterStore>>> dead_letter_stores(
    const Request& request, const Destination& destination, std::stop_token stop);

}  // namespace penstock::sinks::pg
