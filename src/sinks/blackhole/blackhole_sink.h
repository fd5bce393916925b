#pragma once

#include "connector/node_types.h"

namespace penstock::sinks {

// Discards rows.
connector::SinkType blackhole_sink();

}  // namespace penstock::sinks
