#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "lookup/postgres/layout.h"
#include "lookup/store.h"

namespace penstock::lookup::pg {

// Triggers on a dynamic table that note each changed key, with its transaction's id, in a second
// table. A reader asks for the transactions that its last snapshot could not see, so neither commit
// order nor timestamps matter. The triggers prune the log themselves. See docs/dynamic-tables.md.
class ChangeLog {
 public:
  struct State {
    std::string obstacle;      // Why triggers would miss changes of this table; empty if none.
    bool may_install = false;  // The role owns the table and may create in its schema.
    bool is_working = false;   // Installed, enabled and readable.
    bool is_newer = false;     // Installed by a later Penstock.
    std::string fingerprint;   // Differs after anything that may have bypassed the triggers.

    // The transactions that the snapshot cannot see: those from an id on, and some before it.
    std::int64_t unseen_from = 0;
    std::string unseen_before;  // As an array literal.
  };

  explicit ChangeLog(Layout layout);

  Result<State> inspect(postgres::Connection& connection, std::stop_token stop) const;
  // These two run within a transaction. `remove_all` is false if there was nothing to remove.
  Result<> install(postgres::Connection& connection, std::stop_token stop) const;
  static Result<bool> remove_all(const Layout& layout, postgres::Connection& connection,
                                 std::stop_token stop);

  // The first step within a snapshot: TRUNCATE hides rows even from an earlier one.
  Result<> lock(postgres::Connection& connection, std::stop_token stop) const;
  // Within the snapshot of `now`. Empty if the log cannot tell, and the table must be read whole.
  Result<SomeKeys> changed_keys(postgres::Connection& connection, const State& before,
                                const State& now, std::stop_token stop) const;

 private:
  static Result<bool> remove(const Layout& layout, std::string_view prefix,
                             postgres::Connection& connection, std::stop_token stop);
  std::string function_body() const;

  Layout layout_;
  postgres::TableName log_;  // Also names the function, and begins the triggers' names.
};

}  // namespace penstock::lookup::pg
