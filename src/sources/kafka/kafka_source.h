#pragma once

#include "engine/connector.h"

namespace penstock::sources {

engine::SourceType kafka_source();

}  // namespace penstock::sources
