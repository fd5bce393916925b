#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/log.h"
#include "http/headers.h"
#include "http/url.h"
#include "sinks/outbox/receiver.h"
#include "sinks/webhook/signing_key.h"

namespace penstock::sinks::webhook {

// Where requests go, and what they look like.
struct Endpoint {
  std::string sink;
  http::Url url;  // Redacts the headers' values too.
  std::vector<http::Header> headers;
  std::optional<SigningKey> signing_key;
  bool sends_bare_rows = false;  // A chunk has one row, which is sent with no array around it.
  bool wraps_rows = false;       // Payload version 1.
  bool skips_on_error = false;
};

// Posts each chunk as one request.
std::unique_ptr<outbox::Receiver> receiver_at(Endpoint endpoint, Log log);

}  // namespace penstock::sinks::webhook
