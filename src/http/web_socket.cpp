#include "http/web_socket.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

namespace penstock::http {
namespace {

constexpr std::size_t kChunkBytes = std::size_t{64} << 10U;
constexpr std::size_t kMostWaitingFrames = 4;
constexpr std::string_view kClosedAsTooBig = "\x03\xf1";  // Status 1009.

std::unexpected<Failure> broken_socket(CURLcode code) {
  const bool is_closed = code == CURLE_GOT_NOTHING;
  return std::unexpected(
      Failure{Failure::Kind::kConnection,
              is_closed ? "the server has closed the WebSocket" : curl_easy_strerror(code)});
}

std::unexpected<Failure> too_large(std::string message) {
  return std::unexpected(Failure{Failure::Kind::kTooLarge, std::move(message)});
}

}  // namespace

WebSocket::WebSocket(const Request& request)
    : handshake_({.url = request.url,
                  .headers = request.headers,
                  .timeout = request.timeout,
                  .method = Method::kGet}) {}

bool WebSocket::leads_to(const Request& request) const {
  const Request& own = handshake_.request();
  return own.url.with_secrets() == request.url.with_secrets() && own.headers == request.headers;
}

curl_waitfd WebSocket::to_wait_for() const {
  curl_waitfd wait{.fd = CURL_SOCKET_BAD, .events = CURL_WAIT_POLLIN};
  curl_easy_getinfo(handshake_.handle(), CURLINFO_ACTIVESOCKET, &wait.fd);
  if (is_sending()) wait.events |= CURL_WAIT_POLLOUT;
  return wait;
}

CURLcode WebSocket::flush() {
  while (is_sending()) {
    auto& [payload, kind, sent] = outgoing_.front();
    std::size_t bytes = 0;
    const CURLcode code =
        curl_ws_send(handshake_.handle(), &payload[sent], payload.size() - sent, &bytes, 0, kind);
    sent += bytes;
    if (code != CURLE_OK) return code == CURLE_AGAIN ? CURLE_OK : code;
    if (sent == payload.size()) outgoing_.pop_front();
  }
  return CURLE_OK;
}

std::expected<std::optional<std::string>, Failure> WebSocket::advance(
    std::size_t max_message_bytes) {
  std::array<char, kChunkBytes> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  for (;;) {
    if (const CURLcode code = flush(); code != CURLE_OK) return broken_socket(code);
    std::size_t bytes = 0;
    const curl_ws_frame* frame = nullptr;
    const CURLcode code =
        curl_ws_recv(handshake_.handle(), buffer.data(), buffer.size(), &bytes, &frame);
    if (code == CURLE_AGAIN) return std::nullopt;
    if (code != CURLE_OK) return broken_socket(code);
    const std::string_view chunk(buffer.data(), bytes);
    if ((frame->flags & CURLWS_CLOSE) != 0) {
      if (chunk.starts_with(kClosedAsTooBig))
        return too_large("the server finds a message too big");
      return broken_socket(CURLE_GOT_NOTHING);
    }
    if ((frame->flags & CURLWS_PING) != 0) {
      ping_ += chunk;
      if (frame->bytesleft > 0) continue;
      if (outgoing_.size() < kMostWaitingFrames) outgoing_.push_back({ping_, CURLWS_PONG});
      ping_.clear();
    }
    if ((frame->flags & (CURLWS_PING | CURLWS_PONG)) != 0) continue;
    const std::size_t size = incoming_.size() + bytes + static_cast<std::size_t>(frame->bytesleft);
    if (size > max_message_bytes)
      return too_large(fmt::format("the reply exceeds the limit of {} bytes", max_message_bytes));
    if (size + kBodyPadding > incoming_.capacity())
      incoming_.reserve(std::max(size + kBodyPadding, 2 * incoming_.capacity()));
    incoming_ += chunk;
    if (frame->bytesleft == 0 && (frame->flags & CURLWS_CONT) == 0)
      return std::exchange(incoming_, {});
  }
}

}  // namespace penstock::http
