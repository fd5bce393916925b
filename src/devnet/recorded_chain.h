#pragma once

#include <filesystem>
#include <memory>

#include "base/error.h"
#include "devnet/chain.h"

namespace penstock::devnet {

// Reads every `<number>.json`, each {"block": ..., "receipts": [...]}, into memory. The highest is
// the head, and all other numbers are empty blocks whose hashes link the recorded ones.
Result<std::shared_ptr<const Chain>> load_recorded_chain(const std::filesystem::path& folder);

}  // namespace penstock::devnet
