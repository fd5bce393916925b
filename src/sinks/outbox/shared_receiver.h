#pragma once

#include <memory>

#include "sinks/outbox/receiver.h"

namespace penstock::sinks::outbox {

// The same receiver, for sinks that open at different times: preparing waits until no chunk is
// under way.
std::shared_ptr<Receiver> shared_among_shards(std::unique_ptr<Receiver> receiver);

}  // namespace penstock::sinks::outbox
