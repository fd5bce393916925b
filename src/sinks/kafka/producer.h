#pragma once

#include <memory>

#include "base/log.h"
#include "sinks/kafka/topic.h"
#include "sinks/outbox/receiver.h"

namespace penstock::sinks::kafka {

// Each sender is an idempotent producer, which waits for every in-sync replica.
std::unique_ptr<outbox::Receiver> receiver_for(Topic topic, Log log);

}  // namespace penstock::sinks::kafka
