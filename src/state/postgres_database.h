#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/database.h"
#include "base/log.h"
#include "postgres/connection.h"
#include "state/address.h"

namespace penstock::state {

inline constexpr std::string_view kSchema = "penstock_state";
// Has a row for each database.
inline constexpr std::string_view kStores = "penstock_state._penstock_stores";

// The tables of one row of `kStores`. Each transaction locks that row and signs it, which shows
// whether a commit without an answer happened, and whether a failover has lost one.
class PostgresDatabase final : public Database {
 public:
  PostgresDatabase(postgres::Target target, const Log& log, std::int64_t id, std::string place,
                   std::string_view if_damaged);

  void heed(std::stop_token stop) override { stop_ = std::move(stop); }
  Result<std::int64_t> run(std::string_view sql, Values parameters,
                           const VisitWhile& visit) override;
  Result<> queue(std::string_view sql, Values parameters) override;
  Result<bool> has_table(std::string_view name) override;
  Result<std::int64_t> user_version() override;
  Result<> set_user_version(std::int64_t version) override;

  // These two are for use within a transaction. `was_moved` notes that its rows came from a file.
  Result<bool> is_at(const Address& address);
  Result<> readdress(const Address& address, bool was_moved);

 private:
  struct Signature {
    std::int64_t revision = 0;
    std::int64_t commit_id = 0;

    bool operator==(const Signature&) const = default;
  };

  // A transaction within another is a part of that one.
  Result<> within(Access access, const std::function<Result<>()>& body) override;
  Result<Signature> lock();
  Result<> settle(Signature attempt, Error failure);
  std::unexpected<Error> lose_track(std::string_view cause);

  void close_inserts();
  // Sends what is queued, and gives the last statement's reply.
  Result<postgres::Reply> send();

  postgres::Connection connection_;
  Log log_;
  std::int64_t id_;
  std::string prefix_;
  std::stop_token stop_;
  bool is_in_transaction_ = false;
  Signature confirmed_;  // Of this object's last commit.
  std::optional<Error> lost_;

  std::string queued_;
  // Plain inserts that follow `queued_`. Those of one text become one statement.
  std::map<std::string, std::string, std::less<>> inserts_;
  std::size_t insert_bytes_ = 0;
};

}  // namespace penstock::state
