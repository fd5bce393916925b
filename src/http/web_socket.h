#pragma once

#include <cstddef>
#include <deque>
#include <expected>
#include <optional>
#include <string>

#include "http/transfer.h"

namespace penstock::http {

// One WebSocket connection, which never blocks. Its handshake is a transfer of a multi handle, and
// stays in that for as long as the socket is used.
class WebSocket {
 public:
  // It takes the address, the headers and the timeout.
  explicit WebSocket(const Request& request);

  Transfer& handshake() { return handshake_; }
  bool leads_to(const Request& request) const;
  curl_waitfd to_wait_for() const;

  void send(std::string message) { outgoing_.push_back({std::move(message), CURLWS_TEXT}); }
  bool is_sending() const { return !outgoing_.empty(); }
  // Sends and receives what it can, and answers pings. Gives a message once that is whole.
  std::expected<std::optional<std::string>, Failure> advance(std::size_t max_message_bytes);

 private:
  struct Frame {
    std::string payload;
    unsigned kind = 0;
    std::size_t sent = 0;
  };

  CURLcode flush();

  Transfer handshake_;
  std::deque<Frame> outgoing_;
  std::string ping_;
  std::string incoming_;
};

}  // namespace penstock::http
