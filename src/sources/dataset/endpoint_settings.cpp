#include "sources/dataset/endpoint_settings.h"

#include <mutex>

#include <fmt/format.h>

#include "base/text/text.h"
#include "config/chain_store.h"
#include "config/secrets.h"
#include "sources/dataset/cache_settings.h"

namespace penstock::sources {
namespace {

using config::Kind;
using config::kMaxEndpoints;
using Addresses = std::vector<evm::PoolOptions::Address>;

// Headers belong to one endpoint, so that no provider is sent another's key.
std::vector<http::Header> read_headers(const config::NodeContext& context, std::string_view prefix,
                                       std::size_t index, const std::string& stored) {
  std::string variable = "PENSTOCK_HEADERS_" + ascii_upper(prefix);
  if (index > 0) variable += fmt::format("_{}", index + 1);
  auto headers = http::parse_headers(context.environment.get(variable).value_or(stored));
  if (headers) return *std::move(headers);
  context.diagnostics.error(context.settings.span("dataset_name"),
                            fmt::format("{}, {}", variable, headers.error().message),
                            "write one `Name: value` on each line");
  return {};
}

// Those of the variable, or else the stored ones.
Result<std::vector<config::StoredEndpoint>> list_endpoints(const Environment& environment,
                                                           const std::string& variable,
                                                           std::string_view prefix) {
  std::vector<config::StoredEndpoint> entries;
  if (const auto list = environment.get(variable)) {
    for (const std::string_view entry : split(*list, ',')) {
      if (!trim(entry).empty()) entries.push_back({.url = std::string(entry)});
    }
  } else if (const auto store = config::ChainStore::open(environment)) {
    return store->find(std::string(prefix));
  }
  return entries;
}

Addresses read_endpoints(const config::NodeContext& context, std::string_view prefix) {
  if (context.offline) return {};
  const std::string variable = "PENSTOCK_RPC_" + ascii_upper(prefix);
  const bool is_set = context.environment.get(variable).has_value();
  const auto report = [&](std::string message) {
    context.diagnostics.error(
        context.settings.span("dataset_name"), std::move(message),
        fmt::format("{}set {} to a JSON-RPC address such as https://host/key, or to several with "
                    "commas between",
                    is_set ? "" : fmt::format("run `penstock chain add {}`, or ", prefix),
                    variable));
  };
  const auto listed = list_endpoints(context.environment, variable, prefix);
  if (!listed) {
    context.diagnostics.error(context.settings.span("dataset_name"), listed.error().message,
                              listed.error().hint);
    return {};
  }
  const auto& entries = *listed;
  if (entries.empty()) report(fmt::format("no endpoint is set for chain '{}'", prefix));
  if (entries.size() > kMaxEndpoints) {
    report(fmt::format("{} lists more than {} endpoints", variable, kMaxEndpoints));
    return {};
  }
  Addresses addresses;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (auto url = http::Url::parse_with_sockets(entries[i].url)) {
      addresses.push_back({*std::move(url), read_headers(context, prefix, i, entries[i].headers)});
    } else {
      report(fmt::format("endpoint {} in {}: {}", i + 1, is_set ? variable : "the stored list",
                         url.error().message));
    }
  }
  return addresses;
}

std::optional<std::chrono::milliseconds> read_wait(const config::NodeContext& context,
                                                   std::string_view key) {
  const auto wait = context.settings.duration(key);
  if (!wait || wait->count() > 0) return wait;
  context.diagnostics.error(context.settings.span(key),
                            fmt::format("{} must be at least 1ms", key));
  return std::nullopt;
}

// A key that holds for a whole chain. Any of its sources may give it, and those that do must agree.
template <class Value>
struct ChainKey {
  void merge(const config::NodeContext& context, std::string_view key, std::optional<Value> given) {
    if (!given) return;
    if (!value) {
      value = std::move(given);
      source = context.name;
    } else if (value != given) {
      context.diagnostics.error(
          context.settings.span(key),
          fmt::format("{} differs from that of source '{}', which reads the same chain", key,
                      source),
          "it holds for all sources of a chain: give it once, or the same each time");
    }
  }

  std::optional<Value> value;
  std::string source;
};

}  // namespace

std::vector<config::Key> endpoint_keys() {
  return {
      {.name = "confirmations",
       .kind = Kind::kInteger,
       .help = "how many blocks to stay behind the head; 0 by default",
       .max = 1'000'000},
      {.name = "finality_depth",
       .kind = Kind::kInteger,
       .help = "how deep a block is final, whatever the node says; by default its finalized tag "
               "decides, within bounds",
       .max = 1'000'000},
      {.name = "poll_interval",
       .kind = Kind::kDuration,
       .help = "a fixed time between polls for a new block; learnt from the chain by default"},
      {.name = "fetch_parallelism",
       .kind = Kind::kInteger,
       .help = "how many requests each reader keeps in flight; set by resource_size by default",
       .min = 1,
       .max = 32},
      {.name = "fetch_batch_size",
       .kind = Kind::kInteger,
       .help = "how many JSON-RPC calls to send in one request; 100 by default",
       .min = 1,
       .max = 1000},
      {.name = "requests_per_second",
       .kind = Kind::kInteger,
       .help = "how many JSON-RPC calls the chain's sources may make in a second, batched or not; "
               "no limit by default",
       .min = 1,
       .max = 100'000},
      {.name = "max_requests_in_flight",
       .kind = Kind::kInteger,
       .help = "how many requests the chain's sources may have in flight together; 16 by default",
       .min = 1,
       .max = 64},
      {.name = "request_timeout",
       .kind = Kind::kDuration,
       .help = "how long to wait for a reply; 60s by default"},
      {.name = "health_check_interval",
       .kind = Kind::kDuration,
       .help = "how often to compare the heads of the chain's endpoints; 15s by default"},
      {.name = "secret_name", .help = "an httpauth secret, sent to the chain's first endpoint"},
  };
}

evm::ChainOptions read_tuning(const config::NodeContext& context) {
  const config::Settings& settings = context.settings;
  evm::ChainOptions options;
  options.confirmations = settings.integer("confirmations").value_or(options.confirmations);
  options.finality_depth = settings.integer("finality_depth");
  const auto poll_interval = read_wait(context, "poll_interval");
  options.poll_interval = poll_interval.value_or(options.poll_interval);
  options.follows_rhythm = !poll_interval;
  options.load.requests = context.resources.requests();
  if (const auto requests = settings.integer("fetch_parallelism")) {
    options.load.requests = static_cast<std::size_t>(*requests);
  }
  if (const auto calls = settings.integer("fetch_batch_size")) {
    options.load.batch_calls = static_cast<std::size_t>(*calls);
  }
  auto cache = read_cache_options(context.environment);
  if (!cache) {
    context.diagnostics.error(settings.span("dataset_name"), cache.error().message,
                              cache.error().hint);
  } else if (!cache->folder.empty()) {
    cache->is_read_only = context.read_only;
    options.cache = std::make_shared<evm::ChainCache>(*std::move(cache), context.log);
  }
  return options;
}

class SharedChains::Shared {
 public:
  Shared(std::shared_ptr<http::Transport> transport, Log log)
      : transport_(std::move(transport)), log_(std::move(log)) {}

  void add_source(const config::NodeContext& context, const std::string& prefix) {
    options_ = {.prefix = prefix, .endpoints = read_endpoints(context, prefix)};
    const config::Settings& settings = context.settings;
    rate_.merge(context, "requests_per_second", settings.integer("requests_per_second"));
    in_flight_.merge(context, "max_requests_in_flight", settings.integer("max_requests_in_flight"));
    timeout_.merge(context, "request_timeout", read_wait(context, "request_timeout"));
    checks_.merge(context, "health_check_interval", read_wait(context, "health_check_interval"));
    if (auto secret = config::read_secret<http::AuthSecret>(context)) {
      auth_.merge(context, "secret_name", std::move(secret->header));
    }
  }

  std::shared_ptr<evm::EndpointPool> pool() {
    std::call_once(has_pool_, [&] {
      pool_ = std::make_shared<evm::EndpointPool>(merged_options(), transport_, log_);
    });
    return pool_;
  }

 private:
  evm::PoolOptions merged_options() const {
    evm::PoolOptions options = options_;
    options.calls_per_second = rate_.value;
    options.most_in_flight = in_flight_.value.value_or(options.most_in_flight);
    options.request_timeout = timeout_.value.value_or(options.request_timeout);
    options.health_check_interval = checks_.value.value_or(options.health_check_interval);
    if (auth_.value && !options.endpoints.empty()) {
      options.endpoints.front().headers.push_back(*auth_.value);
    }
    return options;
  }

  std::shared_ptr<http::Transport> transport_;
  Log log_;
  evm::PoolOptions options_;
  ChainKey<std::size_t> rate_;
  ChainKey<std::size_t> in_flight_;
  ChainKey<std::chrono::milliseconds> timeout_;
  ChainKey<std::chrono::milliseconds> checks_;
  ChainKey<http::Header> auth_;
  std::once_flag has_pool_;
  std::shared_ptr<evm::EndpointPool> pool_;
};

evm::Chain::PoolSource SharedChains::join(const config::NodeContext& context,
                                          const std::string& prefix) {
  std::weak_ptr<Shared>& known = chains_[{context.pipeline, prefix}];
  std::shared_ptr<Shared> shared = known.lock();
  if (!shared) {
    shared = std::make_shared<Shared>(transport_, context.log);
    known = shared;
  }
  shared->add_source(context, prefix);
  return [shared] { return shared->pool(); };
}

}  // namespace penstock::sources
