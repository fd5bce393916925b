#pragma once

#include "connector/node_types.h"

namespace penstock::sinks {

// Writes rows to a table, each commit in one transaction with its position.
connector::SinkType postgres_sink();

}  // namespace penstock::sinks
