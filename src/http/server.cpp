#include "http/server.h"

#include <cerrno>
#include <cstdio>
#include <limits>
#include <system_error>
#include <utility>

#include <fmt/format.h>

#include "base/text/text.h"

// Compression would cost more than making a reply, and TLS is a proxy's job. No other file may
// include httplib.h, whose classes depend on these settings.
#undef CPPHTTPLIB_BROTLI_SUPPORT
#undef CPPHTTPLIB_OPENSSL_SUPPORT
#undef CPPHTTPLIB_ZLIB_SUPPORT
#undef CPPHTTPLIB_ZSTD_SUPPORT
#define CPPHTTPLIB_LISTEN_BACKLOG 128
#include <httplib.h>

namespace penstock::http {
namespace {

constexpr std::size_t kMostWaitingConnections = 256;
constexpr std::chrono::seconds kSocketPatience{3};
constexpr int kNoPort = 80;  // The library wants one for a Unix socket too.

// The library's default is SO_REUSEPORT, under which two servers would silently share a port.
void reuse_address(int socket) {
  const int on = 1;
  setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
}

std::string last_error() { return std::generic_category().message(errno); }

std::string joined(const Address& address) {
  const bool is_ipv6 = address.host.contains(':');
  return fmt::format("{}{}{}:{}", is_ipv6 ? "[" : "", address.host, is_ipv6 ? "]" : "",
                     address.port);
}

// A socket's address holds 107 bytes, so it is named through its open folder.
class ShortPath {
 public:
  explicit ShortPath(const std::filesystem::path& path)
      : folder_(std::fopen(std::filesystem::absolute(path).parent_path().c_str(), "re"),
                [](std::FILE* file) { std::fclose(file); }),
        text_(folder_ ? fmt::format("/proc/self/fd/{}/{}", fileno(folder_.get()),
                                    path.filename().string())
                      : path.string()) {}

  const std::string& text() const { return text_; }

 private:
  std::unique_ptr<std::FILE, void (*)(std::FILE*)> folder_;
  std::string text_;
};

}  // namespace

Result<Address> Address::parse(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  const auto port = parse_int64(text.substr(colon + 1));
  std::string_view host = colon == std::string_view::npos ? "" : text.substr(0, colon);
  const bool is_bracketed = host.starts_with('[') && host.ends_with(']');
  if (is_bracketed) host = host.substr(1, host.size() - 2);
  if (!port || *port < 0 || *port > 65'535 || (host.contains(':') && !is_bracketed)) {
    return fail(fmt::format("'{}' is not an address to listen on", text),
                "write a port, such as 9090, or HOST:PORT, such as 0.0.0.0:9090 or [::1]:9090");
  }
  Address address{.port = static_cast<int>(*port)};
  if (!host.empty()) address.host = host;
  return address;
}

bool Address::is_loopback() const {
  in_addr ipv4{};
  if (inet_pton(AF_INET, host.c_str(), &ipv4) == 1) return ntohl(ipv4.s_addr) >> 24U == 127;
  return host == "::1" || equals_ignoring_case(host, "localhost");
}

Server::Server(Options options) : http_(std::make_unique<httplib::Server>()) {
  http_->new_task_queue = [threads = options.threads] {
    return new httplib::ThreadPool(threads, threads, kMostWaitingConnections);
  };
  http_->set_keep_alive_max_count(options.keeps_alive ? std::numeric_limits<int>::max() : 1);
  http_->set_payload_max_length(options.max_request_bytes);
  const auto handle = [answer = std::move(options.answer)](const httplib::Request& request,
                                                           httplib::Response& response) {
    Answer given = answer({request.method,
                           request.path,
                           {request.params.begin(), request.params.end()},
                           request.get_header_value("Host"),
                           request.body});
    response.status = given.status;
    for (const auto& [name, value] : given.headers) response.set_header(name, value);
    response.set_content(std::move(given.body), given.type);
  };
  http_->Get(".*", handle).Post(".*", handle);
}

Result<std::unique_ptr<Server>> Server::listen(Address address, Options options) {
  std::unique_ptr<Server> server(new Server(std::move(options)));
  httplib::Server& http = *server->http_;
  http.set_socket_options(reuse_address);
  http.set_tcp_nodelay(true);
  errno = EADDRNOTAVAIL;  // For a name that does not resolve.
  const int port = address.port == 0 ? http.bind_to_any_port(address.host) : address.port;
  if (port <= 0 || (address.port != 0 && !http.bind_to_port(address.host, port))) {
    const std::string reason = last_error();
    return fail(fmt::format("cannot listen on {}: {}", joined(address), reason));
  }
  server->address_ = {std::move(address.host), port};
  server->start();
  return server;
}

Result<std::unique_ptr<Server>> Server::listen_at(const std::filesystem::path& socket,
                                                  Options options) {
  std::unique_ptr<Server> server(new Server(std::move(options)));
  std::error_code ignored;
  std::filesystem::remove(socket, ignored);
  const ShortPath path(socket);
  if (!server->http_->set_address_family(AF_UNIX).bind_to_port(path.text(), kNoPort)) {
    const std::string reason = last_error();
    return fail(fmt::format("cannot listen at {}: {}", socket.string(), reason));
  }
  server->start();
  return server;
}

void Server::start() {
  listener_ = std::jthread([this] { http_->listen_after_bind(); });
  // Until then, stop() would do nothing.
  http_->wait_until_ready();
}

Server::~Server() { http_->stop(); }

std::string Server::url() const { return "http://" + joined(address_); }

Result<Response> get_from_socket(const std::filesystem::path& socket, const std::string& path,
                                 const std::multimap<std::string, std::string>& parameters) {
  const ShortPath short_path(socket);
  httplib::ClientImpl client(short_path.text(), kNoPort);
  client.set_address_family(AF_UNIX);
  client.set_connection_timeout(kSocketPatience);
  client.set_read_timeout(kSocketPatience);
  auto result = client.Get(path, httplib::Params(parameters.begin(), parameters.end()),
                           httplib::Headers{{"Host", "localhost"}});
  if (!result) return fail_for_now(httplib::to_string(result.error()));
  return Response{result->status, std::move(result->body)};
}

}  // namespace penstock::http
