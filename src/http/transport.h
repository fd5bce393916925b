#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <expected>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "http/headers.h"
#include "http/url.h"

namespace penstock::http {

// The spare capacity after a reply's body, which lets SIMD parsers read it in place.
inline constexpr std::size_t kBodyPadding = 64;

enum class Method : std::uint8_t { kPost, kGet };

struct Request {
  Url url;
  std::vector<Header> headers;
  std::string body;
  std::chrono::milliseconds timeout{60'000};             // For the whole exchange.
  std::size_t max_reply_bytes = std::size_t{32} << 20U;  // After decompression.
  Method method = Method::kPost;
  // Dropped as soon as the transfer ends, even if nobody waits for it yet.
  std::shared_ptr<void> permit;
  // A body that is too large, lags behind its status or breaks off is cut short, and is no failure.
  bool status_suffices = false;
  // On a WebSocket, the body is sent as a message, and the next message is the reply. With a
  // listener the socket stays this request's, and the listener gets each message and then, if the
  // socket ends, nothing. It runs on the transport's thread, and must not use the transport.
  std::function<void(std::optional<std::string_view>)> listener;
};

// Any status counts as a response: error bodies often say more than their status.
struct Response {
  int status = 200;
  std::string body;  // Its capacity exceeds its size by at least kBodyPadding.
  std::chrono::seconds retry_after{0};
};

struct Failure {
  enum class Kind : std::uint8_t {
    kConnection,  // No connection, or one that broke.
    kTimeout,     // The request was sent, but the reply did not end in time.
    kTooLarge,
    kUntrusted,   // The server's certificate could not be verified.
    kBadRequest,  // Nothing was sent.
    kStopped,
  };

  Kind kind = Kind::kConnection;
  std::string message;  // Holds no part of the address.
};

using Outcome = std::expected<Response, Failure>;

// A request under way. Destroying it cancels the request.
class Pending {
 public:
  virtual ~Pending() = default;
  // Call at most once.
  virtual Outcome wait(std::stop_token stop) = 0;
};

// Safe to call from several threads. Callers bound how many requests they keep under way.
class Transport {
 public:
  virtual ~Transport() = default;
  virtual std::unique_ptr<Pending> send(Request request) = 0;
};

}  // namespace penstock::http
