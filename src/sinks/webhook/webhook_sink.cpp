#include "sinks/webhook/webhook_sink.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "base/text/text.h"
#include "config/secrets.h"
#include "connector/dead_letters.h"
#include "sinks/outbox/outbox_sink.h"
#include "sinks/webhook/endpoint.h"

namespace penstock::sinks {
namespace {

using connector::NodeContext;
using http::Header;

constexpr std::int64_t kMostRows = 2000;
constexpr std::size_t kMostBytes = std::size_t{2} << 20U;
constexpr std::size_t kMostHeaderBytes = std::size_t{64} << 10U;
// These say how the body is to be read, or differ from one request to the next.
constexpr std::string_view kReservedHeaders =
    "content-length transfer-encoding content-encoding expect te trailer upgrade "
    "idempotency-key webhook-id webhook-timestamp webhook-signature";

// A sink's headers, each name once.
class HeaderList {
 public:
  Result<> add(Header header) {
    const std::string name = ascii_lower(header.name);
    if (std::ranges::contains(split(kReservedHeaders, ' '), name)) {
      return fail(fmt::format("the header '{}' is Penstock's to set", name), "leave it out");
    }
    if (has(name)) {
      return fail(fmt::format("the header '{}' is set twice", name), "remove one from 'headers'");
    }
    bytes_ += name.size() + header.value.size();
    if (bytes_ > kMostHeaderBytes) {
      return fail(fmt::format("the headers are over the limit of {} KiB", kMostHeaderBytes >> 10U));
    }
    headers_.push_back(std::move(header));
    return {};
  }

  bool has(std::string_view name) const {
    return std::ranges::any_of(
        headers_, [&](const Header& each) { return equals_ignoring_case(each.name, name); });
  }
  const std::vector<Header>& all() const { return headers_; }

 private:
  std::vector<Header> headers_;
  std::size_t bytes_ = 0;
};

HeaderList read_headers(const NodeContext& node) {
  HeaderList headers;
  if (const config::Yaml* written = node.settings.yaml("headers")) {
    for (const auto& [name, value] : written->entries) {
      auto added = http::make_header(name.value, value.text.value).and_then([&](Header header) {
        return headers.add(std::move(header));
      });
      if (added) continue;
      const Error& error = added.error();
      node.diagnostics.error(
          name.span, fmt::format("in {}, {}", node.settings.owner(), error.message),
          error.hint.empty() ? "write each header as `Name: value`, on one line" : error.hint);
    }
  }
  if (auto secret = config::read_secret<http::AuthSecret>(node)) {
    const auto added = headers.add(std::move(secret->header));
    if (!added) config::report_unusable_secret(node, added.error());
  }
  return headers;
}

std::optional<http::Url> read_url(const NodeContext& node) {
  const config::Text* text = node.settings.text("url");
  if (text == nullptr) return std::nullopt;
  auto url = http::Url::parse(text->value);
  if (url) return *std::move(url);
  // At the sink's name: what is not an address cannot be masked when its line is quoted.
  node.diagnostics.error(
      node.settings.where(),
      fmt::format("'url' in {} cannot be used: {}", node.settings.owner(), url.error().message),
      "write one such as https://example.com/hook");
  return std::nullopt;
}

std::unique_ptr<connector::Sink> make(const NodeContext& node, const connector::SinkInput& input) {
  const config::Settings& settings = node.settings;
  auto url = read_url(node);
  const HeaderList headers = read_headers(node);
  auto signing_key = config::read_secret<webhook::SigningKey>(node, "signing_secret_name");
  if (!url) return nullptr;

  webhook::Endpoint endpoint{
      .sink = node.name,
      .url = *std::move(url),
      .headers = headers.all(),
      .signing_key = std::move(signing_key),
      .sends_bare_rows = settings.boolean("one_row_per_request").value_or(false),
      .wraps_rows = settings.integer("payload_version") == 1,
      .skips_on_error = settings.boolean("skip_on_error").value_or(false)};
  if (endpoint.skips_on_error && keeps_dead_letters(settings)) {
    node.diagnostics.error(settings.span("skip_on_error"),
                           "'skip_on_error' would drop the rows that 'on_error' is to keep",
                           "remove one of the two");
  }
  for (const Header& header : headers.all()) endpoint.url.also_redact(header.value);
  if (!headers.has("Content-Type"))
    endpoint.headers.push_back({"Content-Type", "application/json"});

  const std::int64_t rows = std::min(settings.integer("batch_size").value_or(kMostRows), kMostRows);
  // With no target, the position survives a change of the address.
  outbox::Options options{.address = endpoint.url.with_secrets(),
                          .chunk_rows = endpoint.sends_bare_rows ? 1 : rows,
                          .chunk_bytes = kMostBytes,
                          .keeps_every_chunk = true,
                          .backfills = settings.boolean(outbox::kBackfillKey.name).value_or(false)};
  return outbox::make_sink(node, input, std::move(options),
                           webhook::receiver_at(std::move(endpoint), node.log));
}

}  // namespace

connector::SinkType webhook_sink() {
  using config::Kind;
  using config::Use;
  return {
      .name = "webhook",
      .keys = {{"url", Kind::kText, Use::kRequired, "the http or https address to post to"},
               {"headers", Kind::kMap, Use::kOptional, "headers for every request, by name"},
               {"secret_name", Kind::kText, Use::kOptional,
                "an httpauth secret, which holds one more header"},
               {"signing_secret_name", Kind::kText, Use::kOptional,
                "a secret with the whsec_ key that signs each request"},
               {"one_row_per_request", Kind::kBoolean, Use::kOptional,
                "whether a body is one row instead of an array; false by default"},
               {"payload_version", Kind::kInteger, Use::kOptional,
                "0 (the default) sends plain rows; 1 wraps each in metadata and data", "", 0, 1},
               {"skip_on_error", Kind::kBoolean, Use::kOptional,
                "whether rows that get an error status are dropped; false by default"},
               outbox::kBackfillKey},
      .make = make};
}

}  // namespace penstock::sinks
