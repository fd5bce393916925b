#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>

#include "base/database.h"
#include "sources/file/scan/ledger.h"
#include "state/home.h"

namespace penstock::sources::file {

// Keeps a ledger in a database of its own.
class LedgerStore {
 public:
  // Without a home there is no ledger to load, and none may be saved.
  LedgerStore(std::optional<state::Home> home, state::Address address)
      : home_(std::move(home)), address_(std::move(address)) {}

  std::string describe() const { return home_->describe(address_); }

  // Empty, and nothing is created, if there is none.
  Result<Ledger> load(std::stop_token stop);
  // Stops any other running copy from saving. True if one has saved since `load`.
  Result<bool> take_over(std::stop_token stop);
  // After `take_over`. Writes what has changed, all or nothing.
  Result<> save(Ledger& ledger, std::stop_token stop);

 private:
  Result<> change(std::stop_token stop, const std::function<Result<>()>& body);
  Result<Ledger> read_ledger(Database& database);
  Result<> write_changes(const Ledger& ledger);

  std::optional<state::Home> home_;
  state::Address address_;
  std::unique_ptr<Database> database_;
  std::int64_t revision_ = 0;
  bool is_behind_ = false;
};

}  // namespace penstock::sources::file
