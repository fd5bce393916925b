#pragma once

#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "sinks/postgres/client.h"
#include "sinks/postgres/rows/statements.h"
#include "sinks/postgres/rows/table.h"
#include "sinks/postgres/undo/table_traits.h"

namespace penstock::sinks::pg {

// Images for a statement to work on.
struct ImageSet {
  std::string relation;  // For FROM: `incoming`, with the column `image`.
  const Incoming& rows;  // Its parameters.
};

// The table as an undo finds it, and what all the undo's statements have in common.
struct Undoing {
  Connection& connection;
  const Table& table;
  std::stop_token stop;
  std::vector<StoredColumn> all_columns;
  std::vector<StoredColumn> columns;  // Those that can be written.
  TableTraits traits;
  std::string target = table.name.quoted();

  static Result<Undoing> begin(Connection& connection, const Table& table, std::stop_token stop);

  Result<Reply> execute(const std::string& sql, const Incoming& rows = {}) const;

  // Images from before a column was added lack it, so each shape gets statements of its own.
  using ShapeVisitor = std::function<Result<>(const ImageSet&, const std::vector<StoredColumn>&)>;
  Result<> for_each_shape(const ImageSet& images, const ShapeVisitor& visit) const;

  // A condition that the rows `stored` of these images meet. Only constants keep Postgres from
  // locking every partition, and TimescaleDB from decompressing every chunk.
  Result<std::string> bounds_of(const ImageSet& images) const;

  // The reply to a DELETE says how many rows it found and how many went.
  static Result<> check_deleted(const Reply& counts);
};

}  // namespace penstock::sinks::pg
