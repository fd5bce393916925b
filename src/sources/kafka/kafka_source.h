#pragma once

#include <memory>

#include "engine/connector.h"
#include "kafka/routes.h"

namespace penstock::sources {

engine::SourceType kafka_source(std::shared_ptr<kafka::Routes> routes);

}  // namespace penstock::sources
