#pragma once

// A user's service that takes rows as JSON: a `webhook` sink's or a `handler` transform's.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "config/node_context.h"
#include "http/headers.h"
#include "http/url.h"
#include "webhook/signing_key.h"

namespace penstock::webhook {

// The most in one request. The bytes are those of the values, and one row may exceed them.
inline constexpr std::int64_t kMostRows = 2000;
inline constexpr std::size_t kMostBytes = std::size_t{2} << 20U;

inline constexpr std::array kEndpointKeys{
    config::Key{"url", config::Kind::kText, config::Use::kRequired,
                "the http or https address to post to"},
    config::Key{"headers", config::Kind::kMap, config::Use::kOptional,
                "headers for every request, by name"},
    config::Key{"secret_name", config::Kind::kText, config::Use::kOptional,
                "an httpauth secret, which holds one more header"},
    config::Key{"signing_secret_name", config::Kind::kText, config::Use::kOptional,
                "a secret with the whsec_ key that signs each request"},
    config::Key{"one_row_per_request", config::Kind::kBoolean, config::Use::kOptional,
                "whether a body is one row instead of an array; false by default"},
    config::Key{"payload_version", config::Kind::kInteger, config::Use::kOptional,
                "0 (the default) sends plain rows; 1 wraps each in metadata and data", "", 0, 1}};

// Where requests go, and what they look like.
struct Endpoint {
  http::Url url;  // Redacts the headers' values too.
  std::vector<http::Header> headers;
  std::optional<SigningKey> signing_key;
  bool sends_bare_rows = false;  // A request has one row, with no array around it.
  bool wraps_rows = false;       // Payload version 1.
  std::int64_t most_rows = 1;
};

// If the node's secret and its `headers` set the same header.
enum class OnClash : std::uint8_t { kRefuse, kSecretWins };

// From those keys and `batch_size`. Empty if there is no address.
std::optional<Endpoint> read_endpoint(const config::NodeContext& node, OnClash on_clash);

}  // namespace penstock::webhook
