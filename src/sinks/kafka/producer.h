#pragma once

#include <memory>

#include "base/log.h"
#include "engine/relay/recipient.h"
#include "sinks/kafka/topic.h"

namespace penstock::sinks::kafka {

// Each courier is an idempotent producer, which waits for every in-sync replica.
std::unique_ptr<engine::relay::Recipient> recipient_for(Topic topic, Log log);

}  // namespace penstock::sinks::kafka
