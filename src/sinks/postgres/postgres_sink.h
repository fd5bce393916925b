#pragma once

#include "engine/connector.h"

namespace penstock::sinks {

// Writes rows to a table, each commit in one transaction with its position.
engine::SinkType postgres_sink();

}  // namespace penstock::sinks
