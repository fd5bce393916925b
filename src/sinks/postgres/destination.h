#pragma once

#include <memory>
#include <stop_token>
#include <string_view>

#include "sinks/postgres/positions.h"
#include "sinks/postgres/row_applier.h"
#include "sinks/postgres/rows/dead_letters.h"

namespace penstock::sinks::pg {

// Where a sink's rows and its own records go.
struct Destination {
  postgres::Target target;
  Log log;
  Table table;
  Positions positions;
  DeadLetters dead_letters;
  bool keeps_dead_letters = false;
  Storage storage;  // As checking or opening the sink last found it.

  std::unique_ptr<Applier> applier(WriterScope scope) const {
    return make_row_applier(table, scope, log);
  }

  // Within a transaction that has kImageSettings: undoes rows and dead letters after a position.
  Result<> take_back(Connection& connection, WriterScope scope, std::string_view stream,
                     Position surviving, std::stop_token stop) const {
    TRY(applier(scope)->undo(connection, stream, surviving, stop));
    return dead_letters.remove(connection, scope.after(stream, surviving), stop);
  }
};

}  // namespace penstock::sinks::pg
