#pragma once

#include "engine/connector.h"

namespace penstock::sinks {

// Writes rows to a topic as JSON, each at least once.
engine::SinkType kafka_sink();

}  // namespace penstock::sinks
