#pragma once

#include "connector/node_types.h"

namespace penstock::sinks {

// Writes each row to standard output as one line of JSON.
connector::SinkType print_sink();

}  // namespace penstock::sinks
