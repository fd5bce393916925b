#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/log.h"
#include "connector/sink.h"
#include "postgres/connection.h"
#include "sinks/postgres/positions.h"
#include "sinks/postgres/rows/changes.h"
#include "sinks/postgres/rows/dead_letters.h"
#include "sinks/postgres/rows/table.h"
#include "sinks/postgres/rows/table_writer.h"
#include "sinks/postgres/undo/journal.h"
#include "sinks/postgres/writer_scope.h"

namespace penstock::sinks::pg {

// Where a sink's rows and its own records go.
struct Destination {
  postgres::Target target;
  Table table;
  Positions positions;
  DeadLetters dead_letters;
  bool keeps_dead_letters = false;
  Storage storage;  // As checking or opening the sink last found it.
};

// Makes each commit one transaction: the undo, the rows, their journal entries and the position.
class Writer final : public connector::SinkWriter {
 public:
  Writer(Destination destination, std::size_t index, Log log);

  Result<> commit(const connector::Commit& commit, std::stop_token stop) override;
  Result<bool> recover(const connector::Commit& commit, std::stop_token stop) override;

 private:
  // One try at a commit's transaction.
  struct Attempt {
    bool careful = false;  // After a rejection: look for the rows to blame.
    WriterState progress;
    std::vector<DeadLetter> rejected;
  };

  Result<> transact(const connector::Commit& commit, Changes changes, Attempt& attempt,
                    std::stop_token stop);
  Result<> rewind(const connector::Rewind& rewind, const connector::Checkpoint& floor,
                  std::stop_token stop);
  Result<> write(Changes changes, Attempt& attempt, std::stop_token stop);
  Result<> write_by_halves(Changes changes, Attempt& attempt, std::stop_token stop);

  void report_stalled_finality(const WriterState& progress);

  Destination to_;
  WriterScope scope_;
  postgres::Connection connection_;
  TableWriter table_writer_;
  Journal journal_;
  Log log_;
  // The stored sequence, from the first time that it is read. Unlike a checkpoint, it never recurs.
  std::optional<std::int64_t> sequence_;
  std::optional<WriterState>
      in_doubt_;  // What a commit whose outcome is unknown would have stored.
  std::int64_t texts_cleaned_ = 0;
  std::map<std::string, std::int64_t> stall_reported_at_;  // A block, by stream.
};

}  // namespace penstock::sinks::pg
