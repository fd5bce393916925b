#pragma once

#include <map>
#include <memory>
#include <string>

struct pg_conn;

namespace penstock::postgres {

// An open connection to a server or pooler, or none.
class Session {
 public:
  Session() = default;
  explicit Session(pg_conn* handle) : handle_(handle) {}

  explicit operator bool() const { return handle_ != nullptr; }
  pg_conn* get() const { return handle_.get(); }
  void close() { *this = {}; }

  std::map<std::string, std::string> prepared;  // Each statement's name, by its text.

 private:
  struct Finish {
    void operator()(pg_conn* handle) const;
  };

  std::unique_ptr<pg_conn, Finish> handle_;
};

}  // namespace penstock::postgres
