#include "devnet/server.h"

#include <cerrno>
#include <cstddef>
#include <limits>
#include <system_error>

#include <fmt/format.h>

#include "devnet/rpc.h"

// Compression would cost more than making the reply, and loopback needs no TLS. No other file may
// include httplib.h, whose classes depend on these settings.
#undef CPPHTTPLIB_BROTLI_SUPPORT
#undef CPPHTTPLIB_OPENSSL_SUPPORT
#undef CPPHTTPLIB_ZLIB_SUPPORT
#undef CPPHTTPLIB_ZSTD_SUPPORT
#define CPPHTTPLIB_LISTEN_BACKLOG 128
// A kept-alive connection holds a thread, so this many clients can be served at once.
#define CPPHTTPLIB_THREAD_POOL_COUNT 64
#include <httplib.h>

namespace penstock::devnet {
namespace {

constexpr const char* kLoopback = "127.0.0.1";
constexpr std::size_t kMaxRequestBytes = std::size_t{5} << 20U;

// The library's default is SO_REUSEPORT, under which two devnets would silently share a port.
void reuse_address(int socket) {
  const int on = 1;
  setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
}

}  // namespace

Server::Server(Node& node) : http_(std::make_unique<httplib::Server>()) {
  http_->set_socket_options(reuse_address);
  http_->set_tcp_nodelay(true);
  http_->set_keep_alive_max_count(std::numeric_limits<int>::max());
  http_->set_payload_max_length(kMaxRequestBytes);
  // Any path will do, as providers put their keys there.
  http_->Post(".*", [&node, stop = stop_.get_token()](const httplib::Request& request,
                                                      httplib::Response& response) {
    response.set_content(answer_rpc(node, request.body, stop), "application/json");
  });
}

Result<std::unique_ptr<Server>> Server::start(Node& node, int port) {
  std::unique_ptr<Server> server(new Server(node));
  httplib::Server& http = *server->http_;
  if (port == 0) {
    server->port_ = http.bind_to_any_port(kLoopback);
  } else if (http.bind_to_port(kLoopback, port)) {
    server->port_ = port;
  }
  if (server->port_ <= 0) {
    const std::string reason = std::generic_category().message(errno);
    return fail(fmt::format("cannot listen on {}:{}: {}", kLoopback, port, reason),
                "choose another with --port, or let --port 0 pick a free one");
  }
  server->listener_ = std::jthread([&http] { http.listen_after_bind(); });
  // Until then, stop() would do nothing.
  http.wait_until_ready();
  return server;
}

Server::~Server() {
  stop_.request_stop();
  http_->stop();
}

std::string Server::url() const { return fmt::format("http://{}:{}", kLoopback, port_); }

}  // namespace penstock::devnet
