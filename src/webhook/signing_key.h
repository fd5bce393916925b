#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "http/headers.h"

namespace penstock::webhook {

// Signs requests with HMAC-SHA256, as the Standard Webhooks specification lays down.
class SigningKey {
 public:
  static constexpr std::string_view kPrefix = "whsec_";
  static constexpr std::string_view kExample = "whsec_BASE64";

  // Several keys, with blanks between, each sign. The error does not quote `text`.
  static Result<SigningKey> parse(std::string_view text);

  // The headers that vouch for `body`.
  Result<std::vector<http::Header>> sign(const std::string& id, std::chrono::sys_seconds time,
                                         std::string_view body) const;

 private:
  explicit SigningKey(std::vector<std::string> keys) : keys_(std::move(keys)) {}

  std::vector<std::string> keys_;
};

}  // namespace penstock::webhook
