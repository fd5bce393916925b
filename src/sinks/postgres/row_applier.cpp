#include "sinks/postgres/row_applier.h"

#include <utility>

#include "postgres/errors.h"
#include "sinks/postgres/rows/limit.h"
#include "sinks/postgres/rows/rejection.h"
#include "sinks/postgres/rows/table_writer.h"
#include "sinks/postgres/undo/journal.h"
#include "sinks/postgres/undo/undo.h"

namespace penstock::sinks::pg {
namespace {

using postgres::Connection;

class RowApplier final : public Applier {
 public:
  RowApplier(const Table& table, WriterScope scope, Log log)
      : table_(table), scope_(scope), log_(std::move(log)) {}

  Result<> apply(Connection& connection, Changes changes, WriterState& state, bool careful,
                 std::stop_token stop) override {
    TRY(check_keys(changes, table_.key));
    TRY(check_limits(changes, table_));
    const auto [plain, journalled] = TRY(journal_.divide(connection, changes, state.floor, stop));
    using Way = TableWriter::Way;
    const Way way = careful ? Way::kInsert : Way::kFastest;
    TRY(table_writer_.write(connection, plain, way, stop));
    if (journalled.empty()) return {};
    const TableTraits traits = TRY(traits_of(connection, table_, stop));
    TRY(check_can_undo(table_, traits));

    const auto begin_step = [&](Changes step) {
      return std::exchange(state.sequence, state.sequence + std::ssize(step));
    };
    if (table_.key.empty()) {
      return journal_.insert_and_record(connection, journalled, begin_step(journalled), stop);
    }
    for (const Changes step : journal_.steps(journalled, state.floor, traits)) {
      TRY(journal_.record(connection, step, state.floor, traits, begin_step(step), stop));
      TRY(table_writer_.write(connection, step, traits.edits_rows() ? Way::kWatchingKeys : way,
                              stop));
    }
    return {};
  }

  bool recover_from(const Error& rejection) override {
    return rejection.code == postgres::kUniqueViolation && table_writer_.expect_conflicts();
  }

  Result<> check_table(Connection& connection, std::stop_token stop) const override {
    return check_types_unchanged(connection, table_, stop);
  }

  Result<> undo(Connection& connection, std::string_view stream, Position surviving,
                std::stop_token stop) const override {
    if (!table_.can_undo) return {};
    return pg::undo(connection, table_, scope_, stream, surviving, log_, stop);
  }

  Result<> prune(Connection& connection, const connector::Checkpoint& floor,
                 std::stop_token stop) const override {
    return journal_.prune(connection, floor, stop);
  }

 private:
  Table table_;
  WriterScope scope_;
  Log log_;
  TableWriter table_writer_{table_};
  Journal journal_{table_, scope_};
};

}  // namespace

std::unique_ptr<Applier> make_row_applier(const Table& table, WriterScope scope, Log log) {
  return std::make_unique<RowApplier>(table, scope, std::move(log));
}

}  // namespace penstock::sinks::pg
