#include "sinks/webhook/webhook_sink.h"

#include <atomic>
#include <utility>

#include "connector/dead_letters.h"
#include "http/client.h"
#include "sinks/outbox/outbox_sink.h"
#include "webhook/exchange.h"

namespace penstock::sinks {
namespace {

using connector::NodeContext;

// What the senders of one sink have in common.
struct Route {
  std::string sink;
  webhook::Endpoint endpoint;
  bool skips_on_error = false;
  Log log;
  std::shared_ptr<http::Transport> transport = http::make_client();
  std::atomic<std::int64_t> dropped_rows = 0;
};

// Posts each chunk as one request.
class Poster final : public outbox::Sender {
 public:
  explicit Poster(Route& route) : route_(route), rules_(route.endpoint) {}

  Result<> send(const outbox::Chunk& chunk, std::stop_token stop) override {
    TRY(rules_.wait(stop));
    http::Request request = TRY(webhook::request_for(route_.endpoint, *chunk.rows, chunk.id));
    auto response = rules_.judge(route_.transport->send(std::move(request))->wait(stop), chunk.id,
                                 chunk.is_repeat);
    if (response) return {};
    Error error = std::move(response).error();
    const std::string status = std::exchange(error.code, {});
    if (!status.empty() && route_.skips_on_error && !chunk.is_dead_letter) {
      const std::int64_t rows = chunk.rows->num_rows();
      route_.log.warn("sink '{}' dropped {} row{} ({} in this run) under skip_on_error: {}",
                      route_.sink, rows, rows == 1 ? "" : "s", route_.dropped_rows += rows,
                      error.message);
      return {};
    }
    if (!status.empty() && error.retry == Retry::kNever && error.hint.empty())
      error.hint =
          "mend the receiver and run again, or set 'skip_on_error: true' to drop such rows";
    // Any other status is about the address, the credentials or the request as such.
    if (status == "400" || status == "413" || status == "422") error.code = outbox::kBadRowCode;
    return std::unexpected(std::move(error));
  }

 private:
  Route& route_;
  webhook::RetryRules rules_;
};

class Hook final : public outbox::Receiver {
 public:
  Hook(const NodeContext& node, webhook::Endpoint endpoint, bool skips_on_error)
      : route_{node.name, std::move(endpoint), skips_on_error, node.log} {}

  // Any request might set something off at the other end, so none is made without rows.
  Result<> check(std::stop_token /*stop*/) override { return {}; }
  Result<outbox::Incarnation> prepare(std::stop_token /*stop*/) override { return {}; }
  std::unique_ptr<outbox::Sender> sender() override { return std::make_unique<Poster>(route_); }

 private:
  Route route_;
};

std::unique_ptr<connector::Sink> make(const NodeContext& node, const connector::SinkInput& input) {
  const config::Settings& settings = node.settings;
  auto endpoint = webhook::read_endpoint(node, webhook::OnClash::kRefuse);
  if (!endpoint) return nullptr;
  const bool skips_on_error = settings.boolean("skip_on_error").value_or(false);
  if (skips_on_error && keeps_dead_letters(settings)) {
    node.diagnostics.error(settings.span("skip_on_error"),
                           "'skip_on_error' would drop the rows that 'on_error' is to keep",
                           "remove one of the two");
  }
  // With no target, the position survives a change of the address.
  outbox::Options options{.address = endpoint->url.with_secrets(),
                          .chunk_rows = endpoint->most_rows,
                          .chunk_bytes = webhook::kMostBytes,
                          .keeps_every_chunk = true,
                          .backfills = settings.boolean(outbox::kBackfillKey.name).value_or(false)};
  return outbox::make_sink(node, input, std::move(options),
                           std::make_unique<Hook>(node, *std::move(endpoint), skips_on_error));
}

}  // namespace

connector::SinkType webhook_sink() {
  std::vector<config::Key> keys(std::from_range, webhook::kEndpointKeys);
  keys.push_back({"skip_on_error", config::Kind::kBoolean, config::Use::kOptional,
                  "whether rows that get an error status are dropped; false by default"});
  keys.push_back(outbox::kBackfillKey);
  return {.name = "webhook", .keys = std::move(keys), .make = make};
}

}  // namespace penstock::sinks
