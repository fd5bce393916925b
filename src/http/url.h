#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace penstock::http {

// An http or https address, or a WebSocket's. Its host, path, query and user may hold an API key,
// so it has no formatter: messages use origin().
class Url {
 public:
  // The error does not quote `text`.
  static Result<Url> parse(std::string_view text);
  // This also takes ws and wss.
  static Result<Url> parse_with_sockets(std::string_view text);

  // scheme://host[:port], without the parts of the host that look like keys. Safe to show.
  const std::string& origin() const { return origin_; }
  // The true origin and the whole address, for sending requests only.
  const std::string& origin_with_secrets() const { return true_origin_; }
  const std::string& with_secrets() const { return whole_; }
  bool is_loopback() const { return loopback_; }
  bool is_web_socket() const { return true_origin_.starts_with("ws"); }

  // `text` without anything that may be this address's key. For text that a server wrote.
  std::string redact(std::string_view text) const;
  // Makes redact() hide a header's value too, and the token in one such as "Bearer token".
  void also_redact(std::string_view header_value);

 private:
  Url() = default;

  std::string whole_;
  std::string origin_;
  std::string true_origin_;
  bool loopback_ = false;
  std::vector<std::string> secrets_;  // In lower case.
};

}  // namespace penstock::http
