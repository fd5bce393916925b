#pragma once

#include "connector/node_types.h"

namespace penstock::transforms {

// Posts rows to a service, and takes the rows of its reply in their place.
connector::TransformType handler_transform();

}  // namespace penstock::transforms
