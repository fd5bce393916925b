#pragma once

#include "engine/connector.h"

namespace penstock::sinks {

// Posts rows to an address as JSON, each at least once.
engine::SinkType webhook_sink();

}  // namespace penstock::sinks
