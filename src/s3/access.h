#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "config/node_context.h"
#include "http/trust.h"

namespace penstock::s3 {

// A secret of Turbo's type `s3`: its JSON, or KEY:SECRET with perhaps :TOKEN after it.
struct Credentials {
  static constexpr std::string_view kExample = "ACCESS_KEY_ID:SECRET_ACCESS_KEY";

  // The error does not quote `text`.
  static Result<Credentials> parse(std::string_view text);

  std::string key_id;  // Empty for a public bucket.
  std::string secret;
  std::string token;
  std::string region;
};

// How a node reaches its store.
struct Access {
  Credentials credentials;
  std::string scheme = "https";
  std::string endpoint;  // Without its scheme. Empty for Amazon's.
  http::Trust trust;
};

inline constexpr std::array kAccessKeys{
    config::Key{"secret_name", config::Kind::kText, config::Use::kOptional,
                "an s3 secret, which holds the bucket's keys; the AWS_ variables by default"},
    config::Key{"region", config::Kind::kText, config::Use::kOptional,
                "the bucket's region; the secret's, or AWS_REGION, or us-east-1 by default"},
    config::Key{"endpoint", config::Kind::kText, config::Use::kOptional,
                "the address of another store than Amazon's; AWS_ENDPOINT_URL by default"},
    config::Key{
        "allow_http", config::Kind::kBoolean, config::Use::kOptional,
        "whether the endpoint may be unencrypted; true if it begins with http:// by default"}};

// From those keys, and from `access_key_id`, `secret_access_key` and `session_token` if the node
// has them. Empty after a mistake.
std::optional<Access> read_access(const config::NodeContext& node,
                                  std::string_view usual_endpoint = {});

}  // namespace penstock::s3
