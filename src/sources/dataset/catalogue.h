#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "connector/source.h"
#include "evm/datasets/table.h"

namespace penstock::sources {

// One of Turbo's datasets that Penstock has, on any chain.
struct Dataset {
  std::string name;  // Part of a stored digest, whichever name the pipeline used.
  std::vector<std::string> aliases;
  std::string summary;
  evm::Table table;
  connector::SourceShape shape;  // Without a range or a definition.
};

std::vector<Dataset> all_datasets();

// By name or alias, without a chain prefix.
Result<Dataset> find_dataset(std::string_view name);

// The prefix in lower case, unless it is malformed or names a chain that is not an EVM chain.
Result<std::string> check_chain_prefix(std::string_view prefix);

}  // namespace penstock::sources
