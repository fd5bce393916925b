#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/environment.h"
#include "cli/verb.h"

// What the verbs `secret`, `chain` and `db` do, apart from their declarations in stores.cpp.
namespace penstock::cli {

struct StoreArguments {
  std::optional<std::string> name;  // Of a secret or a chain.
  std::optional<std::string> value;
  std::optional<std::string> description;
  std::vector<std::string> words;  // Whatever follows.
  bool json = false;
  bool force = false;
};

// A failure is reported by the caller.
using StoreAction = Result<Exit>(const Environment&, const StoreArguments&);

StoreAction create_secret, update_secret, list_secrets, reveal_secret, delete_secret;
StoreAction add_endpoints, list_chains, remove_chain;
StoreAction start_db, stop_db, print_db_url, run_psql;

// Says so if a variable outranks the stored secret of this name.
void warn_if_outranked(const Environment& environment, std::string_view secret);

}  // namespace penstock::cli
