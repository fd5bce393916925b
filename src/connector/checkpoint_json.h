#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "connector/message.h"

namespace penstock::inline connector {

// The stored form of a checkpoint, described in docs/stored-formats.md.
std::string to_json(const Checkpoint& checkpoint);
Result<Checkpoint> checkpoint_from_json(std::string_view json);

}  // namespace penstock::inline connector
