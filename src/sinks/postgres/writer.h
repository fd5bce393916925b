#pragma once

#include <cstddef>
#include <span>

#include "base/log.h"
#include "engine/sink.h"
#include "postgres/connection.h"
#include "sinks/postgres/changes.h"
#include "sinks/postgres/positions.h"
#include "sinks/postgres/table.h"

namespace penstock::sinks::pg {

// Writes by binary COPY, which is fastest but cannot upsert. When a key turns out to exist, it
// redoes the commit as an upsert, and stays with upserts until conflicts stop.
class Writer final : public engine::SinkWriter {
 public:
  Writer(postgres::Target target, Table table, Positions positions, std::size_t index, Log log);

  Result<> commit(const engine::Commit& commit, std::stop_token stop) override;
  Result<std::optional<engine::Checkpoint>> recover(std::stop_token stop) override;

 private:
  // A failed COPY leaves dead rows and a line in the server's log, so it is not retried at once.
  static constexpr int kCleanUpsertsBeforeCopy = 3;

  Result<> write(const engine::Commit& commit, std::stop_token stop);
  Result<> copy(std::span<const Batch> batches, std::stop_token stop);
  Result<> upsert(std::span<const Batch> batches, std::stop_token stop);

  postgres::Connection connection_;
  Table table_;
  Positions positions_;
  std::size_t index_;
  Log log_;
  int upserts_left_ = 0;
};

}  // namespace penstock::sinks::pg
