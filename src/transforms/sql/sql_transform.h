#pragma once

#include "connector/node_types.h"

namespace penstock::transforms {

connector::TransformType sql_transform();

}  // namespace penstock::transforms
