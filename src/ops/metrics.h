#pragma once

#include <string>

#include "engine/status.h"

namespace penstock::ops {

// In Prometheus's text format.
std::string metrics_text(const engine::Status& status);

}  // namespace penstock::ops
