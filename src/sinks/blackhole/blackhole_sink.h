#pragma once

#include "engine/connector.h"

namespace penstock::sinks {

// Discards rows.
engine::SinkType blackhole_sink();

}  // namespace penstock::sinks
