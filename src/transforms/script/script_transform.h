#pragma once

#include "connector/node_types.h"

namespace penstock::transforms {

// Calls a TypeScript or JavaScript function with each row.
connector::TransformType script_transform();

}  // namespace penstock::transforms
