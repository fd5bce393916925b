#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "base/log.h"
#include "evm/functions/decode_tally.h"
#include "sql/registry.h"

namespace penstock::evm {

struct FunctionOptions {
  Log log;
  std::shared_ptr<DecodeTally> tally = std::make_shared<DecodeTally>(log);
  // Gives decoded logs the field `params`. Without it they have exactly Turbo's two fields.
  bool named_params = false;
  bool offline = false;          // fetch_abi opens no connection, and no query will run.
  std::filesystem::path folder;  // For fetch_abi's relative paths.
};

// Whether the SQL asks for a field called `params`.
bool reads_named_params(std::string_view sql);

// Whether the call reads the chain that its row is from.
bool needs_own_chain(const sql::Expr& call);

void add_functions(sql::FunctionRegistry& registry, const FunctionOptions& options);

}  // namespace penstock::evm
