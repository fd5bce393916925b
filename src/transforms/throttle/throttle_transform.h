#pragma once

#include "connector/node_types.h"

namespace penstock::transforms {

// Passes its rows on unchanged, at a limited rate.
connector::TransformType throttle_transform();

}  // namespace penstock::transforms
