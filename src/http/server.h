#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "base/error.h"
#include "http/transport.h"

namespace httplib {
class Server;
}

namespace penstock::http {

struct Address {
  std::string host = "127.0.0.1";
  int port = 0;  // 0 picks a free one.

  // From PORT, :PORT, HOST:PORT or [IPV6]:PORT.
  static Result<Address> parse(std::string_view text);
  bool is_loopback() const;
};

// Answers HTTP requests, from threads of its own, until it is destroyed.
class Server {
 public:
  struct Question {
    std::string_view method;
    std::string_view path;
    std::multimap<std::string, std::string> parameters;
    std::string host;
    std::string_view body;
  };

  struct Answer {
    int status = 200;
    std::string type = "text/plain; charset=utf-8";
    std::string body;
    std::vector<Header> headers;
  };

  struct Options {
    std::function<Answer(const Question&)> answer;
    std::size_t threads = 4;
    // A connection that is kept alive holds a thread.
    bool keeps_alive = false;
    std::size_t max_request_bytes = 0;
  };

  static Result<std::unique_ptr<Server>> listen(Address address, Options options);
  // On a Unix socket, which replaces whatever is at the path.
  static Result<std::unique_ptr<Server>> listen_at(const std::filesystem::path& socket,
                                                   Options options);
  ~Server();

  std::string url() const;

 private:
  explicit Server(Options options);
  void start();

  std::unique_ptr<httplib::Server> http_;
  Address address_;
  std::jthread listener_;
};

// Sends GET to a Unix socket. A socket that does not answer within seconds is a passing failure.
Result<Response> get_from_socket(const std::filesystem::path& socket, const std::string& path,
                                 const std::multimap<std::string, std::string>& parameters = {});

}  // namespace penstock::http
