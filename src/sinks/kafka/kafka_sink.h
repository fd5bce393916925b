#pragma once

#include <memory>

#include "engine/connector.h"
#include "kafka/routes.h"

namespace penstock::sinks {

// Writes rows to a topic as JSON, each at least once.
engine::SinkType kafka_sink(std::shared_ptr<penstock::kafka::Routes> routes);

}  // namespace penstock::sinks
