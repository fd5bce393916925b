#pragma once

#include <stop_token>
#include <string_view>
#include <vector>

#include "sinks/postgres/client.h"
#include "sinks/postgres/positions.h"
#include "sinks/postgres/rows/changes.h"

namespace penstock::sinks::pg {

// What one writer's rows do to the table, and how that is taken back. Every method that has a
// connection runs within the caller's transaction, or a savepoint, which may be rolled back.
class Applier {
 public:
  virtual ~Applier() = default;

  // Has the effect of applying the changes one by one, and journals those above the state's floor
  // under numbers that it takes from its sequence. If `careful`, it fails with a rejection only
  // where some row is to blame.
  virtual Result<> apply(Connection& connection, Changes changes, WriterState& state, bool careful,
                         std::stop_token stop) = 0;
  // Carries out what of a revision is not a plain change, and returns the rest for `apply`.
  virtual Result<std::vector<Change>> revise(Connection& connection,
                                             const connector::Revision& revision,
                                             WriterState& state, std::stop_token stop) = 0;

  // After a rejection that was not `careful`: whether the same rows may pass if applied again.
  virtual bool recover_from(const Error& rejection) = 0;
  // Has the sink opened again if the table has changed in a way that `apply` does not expect.
  virtual Result<> check_table(Connection& connection, std::stop_token stop) const = 0;

  // Goes by the journal alone, so it may be called on another applier than the one that applied.
  virtual Result<> undo(Connection& connection, std::string_view stream, Position surviving,
                        std::stop_token stop) const = 0;
  // Drops the journal entries that no undo above the floor can need.
  virtual Result<> prune(Connection& connection, const connector::Checkpoint& floor,
                         std::stop_token stop) const = 0;
};

}  // namespace penstock::sinks::pg
