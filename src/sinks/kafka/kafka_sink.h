#pragma once

#include <memory>

#include "connector/node_types.h"
#include "kafka/routes.h"

namespace penstock::sinks {

// Writes rows to a topic as JSON or Avro, each at least once.
connector::SinkType kafka_sink(std::shared_ptr<penstock::kafka::Routes> routes);

}  // namespace penstock::sinks
