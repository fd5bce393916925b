#include "sources/dataset/endpoint_settings.h"

#include <fmt/format.h>

#include "base/text.h"

namespace penstock::sources {
namespace {

using config::Kind;

constexpr std::size_t kMaxEndpoints = 16;

}  // namespace

std::vector<config::Key> endpoint_keys() {
  return {
      {.name = "confirmations",
       .kind = Kind::kInteger,
       .help = "how many blocks to stay behind the head",
       .max = 1'000'000},
      {.name = "finality_depth",
       .kind = Kind::kInteger,
       .help = "how deep a block is final, on a node without the finalized tag",
       .max = 1'000'000},
      {.name = "poll_interval",
       .kind = Kind::kDuration,
       .help = "how long to wait before asking for a new block"},
      {.name = "fetch_parallelism",
       .kind = Kind::kInteger,
       .help = "how many requests to keep in flight",
       .min = 1,
       .max = 32},
      {.name = "fetch_batch_size",
       .kind = Kind::kInteger,
       .help = "how many JSON-RPC calls to send in one request",
       .min = 1,
       .max = 1000},
  };
}

std::vector<http::Url> read_endpoints(const config::NodeContext& context, std::string_view prefix) {
  if (context.offline) return {};
  const std::string variable = "PENSTOCK_RPC_" + ascii_upper(prefix);
  const std::string list = context.environment.get(variable).value_or("");
  const auto report = [&](std::string message) {
    context.diagnostics.error(
        context.settings.span("dataset_name"), std::move(message),
        fmt::format("set {} to a JSON-RPC address such as https://host/key, or to several with "
                    "commas between",
                    variable));
  };
  auto entries = split(list, ',');
  std::erase_if(entries, [](std::string_view entry) { return trim(entry).empty(); });
  if (entries.empty()) report(fmt::format("no endpoint is set for chain '{}'", prefix));
  if (entries.size() > kMaxEndpoints) {
    report(fmt::format("{} lists more than {} endpoints", variable, kMaxEndpoints));
    return {};
  }
  std::vector<http::Url> urls;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (auto url = http::Url::parse(entries[i])) {
      urls.push_back(*std::move(url));
    } else {
      report(fmt::format("endpoint {} in {}: {}", i + 1, variable, url.error().message));
    }
  }
  return urls;
}

evm::ChainOptions read_tuning(const config::NodeContext& context) {
  const config::Settings& settings = context.settings;
  evm::ChainOptions options;
  options.confirmations = settings.integer("confirmations").value_or(options.confirmations);
  options.finality_depth = settings.integer("finality_depth").value_or(options.finality_depth);
  options.poll_interval = settings.duration("poll_interval").value_or(options.poll_interval);
  if (options.poll_interval.count() <= 0) {
    context.diagnostics.error(settings.span("poll_interval"), "poll_interval must be at least 1ms");
  }
  if (const auto requests = settings.integer("fetch_parallelism")) {
    options.load.requests = static_cast<std::size_t>(*requests);
  }
  if (const auto calls = settings.integer("fetch_batch_size")) {
    options.load.batch_calls = static_cast<std::size_t>(*calls);
  }
  return options;
}

}  // namespace penstock::sources
