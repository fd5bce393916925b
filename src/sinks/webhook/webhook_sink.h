#pragma once

#include "connector/node_types.h"

namespace penstock::sinks {

// Posts rows to an address as JSON, each at least once.
connector::SinkType webhook_sink();

}  // namespace penstock::sinks
