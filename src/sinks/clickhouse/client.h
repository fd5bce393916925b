#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "http/transport.h"
#include "sinks/clickhouse/account.h"

namespace penstock::sinks::clickhouse {

using Parameters = std::vector<std::pair<std::string_view, std::string>>;

struct Compression {
  std::string name = "zstd";  // Or gzip, lz4 or none.
  int gzip_level = 6;
};

// ClickHouse's HTTP interface. Safe to call from several threads. An error's `code` is the
// server's.
class Client {
 public:
  Client(Account account, Compression compression);

  // The one row that `query` gives, as a JSON array.
  Result<std::string> select_row(std::string query, std::stop_token stop) const;
  Result<> execute(std::string statement, Parameters parameters, std::stop_token stop) const;
  Result<> insert(std::string statement, std::string data, Parameters parameters,
                  std::stop_token stop) const;

 private:
  struct Post {
    Parameters parameters;
    std::string body;
    bool is_compressed = false;
    bool gives_row = false;
  };

  Result<std::string> post(Post what, std::stop_token stop) const;
  Error refusal(const http::Response& response) const;

  Account account_;
  std::string login_;  // In base 64.
  Compression compression_;
  std::shared_ptr<http::Transport> transport_;
};

}  // namespace penstock::sinks::clickhouse
