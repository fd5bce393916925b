#include "webhook/endpoint.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "base/text/text.h"
#include "config/secrets.h"

namespace penstock::webhook {
namespace {

using config::NodeContext;
using http::Header;

constexpr std::size_t kMostHeaderBytes = std::size_t{64} << 10U;
// These say how the body is to be read, or differ from one request to the next.
constexpr std::string_view kReservedHeaders =
    "content-length transfer-encoding content-encoding expect te trailer upgrade "
    "idempotency-key webhook-id webhook-timestamp webhook-signature";

// A node's headers, each name once.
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

  void remove(std::string_view name) {
    std::erase_if(headers_,
                  [&](const Header& each) { return equals_ignoring_case(each.name, name); });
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

HeaderList read_headers(const NodeContext& node, OnClash on_clash) {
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
    if (on_clash == OnClash::kSecretWins) headers.remove(secret->header.name);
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
  // At the node's name: what is not an address cannot be masked when its line is quoted.
  node.diagnostics.error(
      node.settings.where(),
      fmt::format("'url' in {} cannot be used: {}", node.settings.owner(), url.error().message),
      "write one such as https://example.com/hook");
  return std::nullopt;
}

}  // namespace

std::optional<Endpoint> read_endpoint(const NodeContext& node, OnClash on_clash) {
  const config::Settings& settings = node.settings;
  auto url = read_url(node);
  const HeaderList headers = read_headers(node, on_clash);
  auto signing_key = config::read_secret<SigningKey>(node, "signing_secret_name");
  if (!url) return std::nullopt;

  Endpoint endpoint{.url = *std::move(url),
                    .headers = headers.all(),
                    .signing_key = std::move(signing_key),
                    .sends_bare_rows = settings.boolean("one_row_per_request").value_or(false),
                    .wraps_rows = settings.integer("payload_version") == 1};
  if (!endpoint.sends_bare_rows)
    endpoint.most_rows = std::min(settings.integer("batch_size").value_or(kMostRows), kMostRows);
  for (const Header& header : headers.all()) endpoint.url.also_redact(header.value);
  if (!headers.has("Content-Type"))
    endpoint.headers.push_back({"Content-Type", "application/json"});
  return endpoint;
}

}  // namespace penstock::webhook
