#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <thread>

#include "base/error.h"
#include "devnet/node.h"

namespace httplib {
class Server;
}

namespace penstock::devnet {

// Serves a node over HTTP on loopback, from threads of its own, until it is destroyed.
class Server {
 public:
  // Port 0 picks a free one. The node must outlive the server.
  static Result<std::unique_ptr<Server>> start(Node& node, int port);
  ~Server();

  std::string url() const;

 private:
  explicit Server(Node& node);

  std::stop_source stop_;
  std::unique_ptr<httplib::Server> http_;
  int port_ = 0;
  std::jthread listener_;
};

}  // namespace penstock::devnet
