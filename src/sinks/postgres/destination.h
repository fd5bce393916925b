#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <string_view>

#include "connector/node_types.h"
#include "sinks/postgres/aggregate/appliers.h"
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
  Storage storage;                           // As checking or opening the sink last found it.
  std::optional<aggregate::Spec> aggregate;  // If the table has totals of the rows.
  connector::SinkInput input;
  bool table_is_new = false;  // The last opening created it.

  std::unique_ptr<Applier> applier(WriterScope scope) const {
    if (!aggregate) return make_row_applier(table, scope, log);
    return aggregate->keeps == aggregate::Keeps::kRows
               ? aggregate::make_rows_applier({*aggregate, table}, scope)
               : aggregate::make_totals_applier({*aggregate, table}, scope);
  }
  // Totals cannot go on from nothing, so DELETE of them all counts as TRUNCATE. A topic's may all
  // have been deleted by its own rows, which it may no longer have.
  Result<> inspect(Connection& connection, std::stop_token stop) {
    storage = TRY(inspect_storage(connection, table.name, positions.table(), storage, stop));
    if (aggregate && positions.shard().empty() && storage.is_empty && storage.had_rows) {
      storage.was_truncated = true;
      storage.doubt.reset();
    }
    return {};
  }
  std::vector<std::string> routing_key() const {
    return aggregate ? aggregate->routing_key() : table.key;
  }
  std::string rule_text() const { return aggregate ? aggregate->rule() : table.rule.text(); }

  // Within a transaction that has kImageSettings: undoes rows and dead letters after a position.
  Result<> take_back(Connection& connection, WriterScope scope, std::string_view stream,
                     Position surviving, std::stop_token stop) const {
    TRY(applier(scope)->undo(connection, stream, surviving, stop));
    return dead_letters.undo(connection, scope, stream, surviving, stop);
  }
};

}  // namespace penstock::sinks::pg
