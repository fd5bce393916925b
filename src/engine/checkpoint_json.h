#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "engine/message.h"

namespace penstock::engine {

// The stored form of a checkpoint, described in docs/guarantees.md.
std::string to_json(const Checkpoint& checkpoint);
Result<Checkpoint> checkpoint_from_json(std::string_view json);

}  // namespace penstock::engine
