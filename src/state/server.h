#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/log.h"
#include "postgres/connection.h"
#include "state/address.h"
#include "state/postgres_database.h"

namespace penstock::state {

// The state in Postgres: which databases it has. For one thread.
class Server {
 public:
  struct Entry {
    std::int64_t id = 0;
    bool was_moved = false;
  };

  Server(const postgres::Target& target, const Log& log, std::stop_token stop);

  // Tells this server's state from any other's, and outlasts a dump. Empty if it has none; then
  // only `set_up` and `check_can_set_up` may be called.
  Result<std::optional<std::string>> id();
  Result<> check_can_set_up();
  Result<std::string> set_up();

  Result<std::optional<Entry>> find(const Address& address);
  Result<Entry> find_or_add(const Address& address);
  Result<std::vector<Address>> list();
  Result<> remove(const Address& address);
  std::unique_ptr<PostgresDatabase> open(const Address& address, Entry entry) const;

  static std::string describe(const Address& address);
  // Also removes those below the address, if that names a folder.
  static std::string way_to_remove(const Address& address);

 private:
  Result<> drop_unlisted_tables();

  postgres::Target target_;
  Log log_;
  std::stop_token stop_;
  postgres::Connection connection_;
};

}  // namespace penstock::state
