#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/json_object.h"
#include "base/text/text.h"
#include "cli/private_input.h"
#include "cli/verbs/store_actions.h"
#include "config/chain_store.h"
#include "http/headers.h"
#include "http/url.h"
#include "sources/dataset/catalogue.h"

namespace penstock::cli {
namespace {

using config::ChainStore;
using config::StoredEndpoint;

constexpr std::size_t kMaxInputBytes = std::size_t{64} << 10U;
constexpr auto kForm =
    "give http, https, ws or wss addresses, each on a line, and below each its headers as `Name: "
    "value`";

Result<std::string> checked_prefix(const StoreArguments& arguments) {
  const std::string prefix = arguments.name.value_or("");
  // An address in the wrong place must not be quoted.
  if (prefix.find_first_of(":/") != std::string::npos) {
    return fail("the chain's name comes first", "as in `penstock chain add base`");
  }
  return sources::check_chain_prefix(prefix);
}

Result<std::vector<StoredEndpoint>> parse_endpoints(std::string_view text) {
  std::vector<StoredEndpoint> endpoints;
  for (const std::string_view whole_line : split(text, '\n')) {
    const std::string_view line = trim(whole_line);
    if (line.empty()) continue;
    // Not "host:8545", which is an address without its scheme.
    const std::size_t colon = line.find(':');
    if (!endpoints.empty() && colon != std::string_view::npos &&
        line.substr(colon).starts_with(": ")) {
      if (!http::parse_headers(line)) {
        return fail(fmt::format("a header of endpoint {} is not valid", endpoints.size()), kForm);
      }
      endpoints.back().headers += fmt::format("{}\n", line);
      continue;
    }
    for (const std::string_view address : split(line, ',')) {
      if (trim(address).empty()) continue;
      endpoints.push_back({.url = std::string(trim(address))});
      if (const auto url = http::Url::parse_with_sockets(endpoints.back().url); !url) {
        return fail(fmt::format("endpoint {}: {}", endpoints.size(), url.error().message), kForm);
      }
    }
  }
  if (endpoints.empty()) return fail("no address was given", kForm);
  return endpoints;
}

Result<std::vector<StoredEndpoint>> read_endpoints(const StoreArguments& arguments) {
  if (!arguments.words.empty()) {
    return parse_endpoints(fmt::to_string(fmt::join(arguments.words, "\n")));
  }
  return parse_endpoints(TRY(read_private_input("JSON-RPC address", kMaxInputBytes)));
}

Result<std::vector<std::string>> origins_of(const ChainStore& store, const std::string& prefix) {
  std::vector<std::string> origins;
  for (const StoredEndpoint& endpoint : TRY(store.find(prefix))) {
    const auto url =
        during(http::Url::parse_with_sockets(endpoint.url), [&] { return "chain " + prefix; });
    origins.push_back(TRY(url).origin());
  }
  return origins;
}

void warn_if_variable_is_set(const Environment& environment, const std::string& prefix) {
  if (const std::string variable = "PENSTOCK_RPC_" + ascii_upper(prefix);
      environment.get(variable)) {
    fmt::print(stderr, "warning: {} is set, and outranks the stored endpoints\n", variable);
  }
}

}  // namespace

Result<Exit> add_endpoints(const Environment& environment, const StoreArguments& arguments) {
  for (const std::string& address : arguments.words) hide_argument(address);
  const auto prefix = checked_prefix(arguments);
  if (!prefix) return refuse(prefix.error());
  const ChainStore store = TRY(ChainStore::open(environment));
  const auto endpoints = read_endpoints(arguments);
  if (!endpoints) return refuse(endpoints.error());
  const std::size_t count = TRY(store.add(*prefix, *endpoints));
  const std::vector<std::string> origins = TRY(origins_of(store, *prefix));
  fmt::print("chain '{}' has {} endpoint{}: {}\n", *prefix, count, count == 1 ? "" : "s",
             fmt::join(origins, ", "));
  warn_if_variable_is_set(environment, *prefix);
  return Exit::kSuccess;
}

Result<Exit> list_chains(const Environment& environment, const StoreArguments& arguments) {
  const ChainStore store = TRY(ChainStore::open(environment));
  const std::vector<std::string> prefixes = TRY(store.prefixes());
  Exit exit = Exit::kSuccess;
  std::vector<std::string> objects;
  for (const std::string& prefix : prefixes) {
    const auto origins = origins_of(store, prefix);
    if (!origins) {
      exit = report(origins.error());
    } else if (arguments.json) {
      objects.push_back(JsonObject().add("chain", prefix).add("endpoints", *origins).text());
    } else {
      fmt::print("{:16}  {}\n", prefix, fmt::join(*origins, ", "));
    }
    warn_if_variable_is_set(environment, prefix);
  }
  if (arguments.json) {
    fmt::print("[{}]\n", fmt::join(objects, ","));
  } else if (prefixes.empty()) {
    fmt::print("no chain is stored; `penstock chain add PREFIX` stores one\n");
  }
  return exit;
}

Result<Exit> remove_chain(const Environment& environment, const StoreArguments& arguments) {
  const auto prefix = checked_prefix(arguments);
  if (!prefix) return refuse(prefix.error());
  const ChainStore store = TRY(ChainStore::open(environment));
  if (!arguments.words.empty()) {
    return refuse(
        {"only a whole chain can be removed", "remove it, then add the endpoints to keep"});
  }
  if (!TRY(store.remove(*prefix))) {
    const std::vector<std::string> known = TRY(store.prefixes());
    return fail(fmt::format("no chain '{}' is stored", *prefix), suggest(*prefix, known));
  }
  fmt::print("removed the endpoints of chain '{}'\n", *prefix);
  return Exit::kSuccess;
}

}  // namespace penstock::cli
