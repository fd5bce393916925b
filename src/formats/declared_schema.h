#pragma once

#include <optional>

#include <arrow/type_fwd.h>

#include "config/node_context.h"

namespace penstock::inline formats {

// The columns under a node's `schema`, if it has one. Empty after a mistake.
std::optional<arrow::FieldVector> read_schema(const config::NodeContext& context);

}  // namespace penstock::inline formats
