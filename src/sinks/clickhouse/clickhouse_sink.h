#pragma once

#include "connector/node_types.h"

namespace penstock::sinks {

connector::SinkType clickhouse_sink();

}  // namespace penstock::sinks
