#pragma once

#include <memory>

#include "engine/relay/recipient.h"

namespace penstock::engine::relay {

// The same recipient, for sinks that open at different times: preparing waits until no parcel is
// under way.
std::shared_ptr<Recipient> shared_among_shards(std::unique_ptr<Recipient> recipient);

}  // namespace penstock::engine::relay
