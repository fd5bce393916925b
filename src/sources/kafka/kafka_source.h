#pragma once

#include <memory>

#include "connector/node_types.h"
#include "kafka/routes.h"

namespace penstock::sources {

connector::SourceType kafka_source(std::shared_ptr<kafka::Routes> routes);

}  // namespace penstock::sources
