#pragma once

#include "engine/connector.h"

namespace penstock::sinks {

// Writes each row to standard output as one line of JSON.
engine::SinkType print_sink();

}  // namespace penstock::sinks
