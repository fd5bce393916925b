#pragma once

#include "engine/connector.h"

namespace penstock::sinks {

engine::SinkType clickhouse_sink();

}  // namespace penstock::sinks
