#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "base/error.h"
#include "base/log.h"
#include "postgres/session.h"
#include "postgres/target.h"

namespace penstock::postgres {

class Pool;

// One Connection's access to the sessions that the process has with a server. The process takes at
// most half of what others leave free: of the server's connections, and of those of a login, which
// is a role and a database. Each party keeps a part of them, however long others hold theirs.
class Borrower {
 public:
  struct Counts {
    std::int64_t server;
    std::int64_t login;
  };

  Borrower(const Target& target, std::string party);
  Borrower(const Borrower&) = delete;
  Borrower& operator=(const Borrower&) = delete;
  ~Borrower();

  // Waits for a turn, which lasts until `give_back`. Null if the caller is to open the session.
  Result<Session> borrow(const Log& log, std::stop_token stop);
  // Takes an idle session, or null for one that failed. Does nothing outside a turn.
  void give_back(Session session);

  // Within a turn: the sessions that the process has, if it is time to ask the server for its room.
  std::optional<Counts> survey_due();
  // The connections that are free or the process's own.
  void set_room(Counts room);

 private:
  friend class Pool;

  std::shared_ptr<Pool> pool_;
  std::string login_;
  std::string party_;
  bool has_turn_ = false;
};

}  // namespace penstock::postgres
