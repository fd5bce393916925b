#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "connector/sink.h"
#include "sinks/postgres/destination.h"
#include "sinks/postgres/pending_key.h"

namespace penstock::sinks::pg {

// Makes each commit one transaction: the undo, the rows, their journal entries and the position.
class Writer final : public connector::SinkWriter {
 public:
  Writer(Destination destination, std::size_t index);

  Result<> begin(std::stop_token stop) override { return pending_key_.build(stop); }
  Result<> rest(std::stop_token stop) override { return pending_key_.build(stop); }
  Result<> commit(const connector::Commit& commit, std::stop_token stop) override;
  Result<bool> recover(const connector::Commit& commit, std::stop_token stop) override;

 private:
  // One try at a commit's transaction.
  struct Attempt {
    bool careful = false;  // After a rejection: look for the rows to blame.
    WriterState progress;
    std::optional<connector::Revision> revision;  // What is left of the commit's.
    std::vector<Rejected> rejected;
  };

  Result<> transact(const connector::Commit& commit, Attempt& attempt, std::stop_token stop);
  Result<std::vector<Change>> revise(connector::Revision& revision, Attempt& attempt,
                                     std::stop_token stop);
  Result<> keep_letters(Changes changes, Attempt& attempt, std::stop_token stop);
  Result<> write_by_halves(Changes changes, Attempt& attempt, std::stop_token stop);

  void report_stalled_finality(const WriterState& progress);

  Destination to_;
  WriterScope scope_;
  Connection connection_;
  PendingKey pending_key_{to_, connection_, to_.table.key_is_pending};
  std::unique_ptr<Applier> applier_;
  // The stored sequence, from the first time that it is read. Unlike a checkpoint, it never recurs.
  // A replay of dead letters raises it too.
  std::optional<std::int64_t> sequence_;
  // What a commit whose outcome is unknown would have stored.
  std::optional<WriterState> in_doubt_;
  std::optional<connector::Checkpoint> pruned_through_;
  std::optional<bool> may_have_letters_;  // Only this writer adds any.
  std::int64_t texts_cleaned_ = 0;
  std::map<std::string, std::int64_t> stall_reported_at_;  // A block, by stream.
};

}  // namespace penstock::sinks::pg
