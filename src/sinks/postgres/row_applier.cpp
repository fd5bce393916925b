#include "sinks/postgres/row_applier.h"

#include <algorithm>
#include <future>
#include <ranges>
#include <utility>

#include <fmt/format.h>

#include "postgres/errors.h"
#include "sinks/postgres/rows/keyless_reviser.h"
#include "sinks/postgres/rows/limit.h"
#include "sinks/postgres/rows/rejection.h"
#include "sinks/postgres/rows/statements.h"
#include "sinks/postgres/undo/journal.h"
#include "sinks/postgres/undo/table_traits.h"
#include "sinks/postgres/undo/undo.h"

namespace penstock::sinks::pg {
namespace {

// Small enough for the server to work on one piece while the next is encoded.
constexpr std::size_t kCopyPieceBytes = std::size_t{128} << 10U;
// The arrays of a larger statement outgrow the processor's cache, in libpq and in the server.
constexpr std::ptrdiff_t kRowsOfStatement = 2000;
// A failed COPY leaves dead rows and a line in the server's log, so it is not retried at once.
constexpr int kCleanUpsertsBeforeCopy = 3;

enum class Way : std::uint8_t {
  kFastest,  // COPY fails if a key exists.
  kInsert,
  kWatchingKeys,  // By INSERT, and fails if a trigger gives a row another key.
};

class RowApplier final : public Applier {
 public:
  RowApplier(Table table, WriterScope scope, Log log, int upserts_left = 0)
      : table_(std::move(table)),
        scope_(scope),
        log_(std::move(log)),
        upserts_left_(upserts_left) {}

  Result<> apply(Connection& connection, Changes changes, WriterState& state, bool careful,
                 std::stop_token stop) override {
    const Changes revisions(std::ranges::find_if(changes, &Change::revises), changes.end());
    if (!revisions.empty() && !table_.revised_columns) {
      TRY(apply(connection, changes.first(changes.size() - revisions.size()), state, careful,
                stop));
      return RowApplier(table_.for_revisions(revised_), scope_, log_, kCleanUpsertsBeforeCopy)
          .apply(connection, revisions, state, careful, stop);
    }
    if (changes.empty()) return {};
    TRY(check_keys(changes, table_.key));
    TRY(check_limits(changes, table_));
    const auto [plain, journalled] = TRY(journal_.divide(connection, changes, state, stop));
    const Way way = careful ? Way::kInsert : Way::kFastest;
    TRY(write(connection, plain, way, stop));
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
      TRY(write(connection, step, traits.edits_rows() ? Way::kWatchingKeys : way, stop));
    }
    return {};
  }

  Result<std::vector<Change>> revise(Connection& connection, const connector::Revision& revision,
                                     WriterState& state, std::stop_token stop) override {
    if (table_.key.empty()) return reviser_.revise(connection, revision, state, stop);
    revised_ = revision.columns;
    std::vector<Change> changes = changes_of({&revision.before, 1});
    for (Change& change : changes) change.deletes = true;
    changes.append_range(changes_of({&revision.after, 1}));
    for (Change& change : changes) change.revises = true;
    return changes;
  }

  bool recover_from(const Error& rejection) override {
    // A COPY met a key that exists, so upserts are used until conflicts stop.
    return rejection.code == postgres::kUniqueViolation && !table_.key.empty() &&
           std::exchange(upserts_left_, kCleanUpsertsBeforeCopy) == 0;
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
  // By binary COPY, which is fastest but cannot upsert, or else by INSERT.
  Result<> write(Connection& connection, Changes changes, Way way, std::stop_token stop) {
    if (changes.empty()) return {};
    if (way == Way::kFastest && upserts_left_ == 0 && table_.same_types && table_.accepts_copy &&
        std::ranges::none_of(changes, &Change::deletes)) {
      return copy(connection, changes, stop);
    }
    if (table_.key.empty()) {
      for (const Changes piece : changes | std::views::chunk(kRowsOfStatement)) {
        const Incoming rows(table_.columns, piece);
        TRY(connection.execute(insert_statement(table_, rows), rows.parameters(), stop));
      }
      return {};
    }
    const bool conflicted = TRY(upsert(connection, changes, way, stop));
    if (upserts_left_ > 0) upserts_left_ = conflicted ? kCleanUpsertsBeforeCopy : upserts_left_ - 1;
    return {};
  }

  Result<> copy(Connection& connection, Changes changes, std::stop_token stop) const {
    TRY(connection.execute(copy_statement(table_), {}, stop));
    std::vector<postgres::ColumnType> types;
    types.reserve(table_.columns.size());
    for (const Table::Column& column : table_.columns) types.push_back(column.type);

    std::string piece(postgres::kCopyHeader);
    const Batch* batch = nullptr;
    arrow::ArrayVector values;
    for (const Change& change : changes) {
      if (std::exchange(batch, change.batch) != change.batch) {
        values.clear();
        for (const auto& column : table_.columns) {
          values.push_back(batch->rows->column(column.input_index));
        }
      }
      postgres::append_copy_row(piece, types, values, change.row);
      if (piece.size() < kCopyPieceBytes) continue;
      TRY(connection.send_copy_data(piece, stop));
      piece.clear();
    }
    TRY(connection.send_copy_data(piece += postgres::kCopyTrailer, stop));
    return connection.finish_copy(stop);
  }

  // This and `write_round` say whether any key existed.
  Result<bool> upsert(Connection& connection, Changes changes, Way way,
                      std::stop_token stop) const {
    KeyGroups groups = group_by_key(changes, table_.key);
    bool may_net = table_.deduplicate;
    if (table_.merges_keys() && groups.size() > 1) {
      const std::size_t spellings = groups.size();
      groups = TRY(group_by_stored_key(connection, changes, stop));
      // A key keeps the spelling of the row that made it, and an update the values of the last.
      may_net &= groups.size() == spellings || !table_.rule.updates;
    }
    bool conflicted = groups.size() < changes.size();
    if (!conflicted || !may_net) {
      for (const Round& round : all_rounds(changes, groups)) {
        conflicted |= TRY(write_round(connection, changes, round, table_.rule, way, stop));
      }
      return conflicted;
    }
    ConflictRule rule = table_.rule;
    const Ranks ranks =
        rule.conditions.empty() ? Ranks() : TRY(rank(connection, changes, groups, stop));
    const Round round = net_round(changes, groups, rule, ranks);
    // A row that won by way of others may equal the stored one. The transitive conditions still
    // hold, and guard against a row that another session has written meanwhile.
    std::erase_if(rule.conditions, [](const auto& one) { return one.comparison == "<>"; });
    TRY(write_round(connection, changes, round, rule, way, stop));
    return true;
  }

  Result<bool> write_round(Connection& connection, Changes changes, const Round& round,
                           const ConflictRule& rule, Way way, std::stop_token stop) const {
    if (!round.deletes.empty()) {
      const Incoming keys(table_.key_columns(), pick(changes, round.deletes));
      TRY(connection.execute(delete_statement(table_, keys), keys.parameters(), stop));
    }
    bool conflicted = false;
    const auto pieces = round.writes | std::views::chunk(kRowsOfStatement);
    const auto encode = [&](std::ptrdiff_t piece) {
      return Incoming(table_.columns, pick(changes, pieces[piece]));
    };
    std::future<Incoming> next;  // Encoded while the server writes the piece before it.
    for (std::ptrdiff_t piece = 0; piece < std::ssize(pieces); ++piece) {
      const Incoming rows = piece == 0 ? encode(0) : next.get();
      if (piece + 1 < std::ssize(pieces)) next = std::async(std::launch::async, encode, piece + 1);
      const Reply reply =
          TRY(connection.execute(upsert_statement(table_, rule, rows, way == Way::kWatchingKeys),
                                 rows.parameters(), stop));
      if (reply.boolean(0, 1)) {
        return cannot_undo(table_, "a trigger changes a row's key",
                           "compute the key in the pipeline's SQL instead");
      }
      conflicted |= reply.boolean(0, 0);
    }
    return conflicted;
  }

  Result<KeyGroups> group_by_stored_key(Connection& connection, Changes changes,
                                        std::stop_token stop) const {
    const Incoming keys(table_.key_columns(), changes);
    const Reply ranked = TRY(connection.execute(
        fmt::format("SELECT dense_rank() OVER (ORDER BY {}), ordinal - 1 FROM {} ORDER BY 1, 2",
                    incoming_key(table_), keys.relation()),
        keys.parameters(), stop));
    KeyGroups groups;
    for (int row = 0; row < ranked.size(); ++row) {
      groups.resize(ranked.integer(row, 0));
      groups.back().push_back(ranked.integer(row, 1));
    }
    return groups;
  }

  Result<Ranks> rank(Connection& connection, Changes changes, const KeyGroups& groups,
                     std::stop_token stop) const {
    auto columns = table_.key_columns();
    std::string incoming_values;
    std::string stored_values;
    for (const auto& condition : table_.rule.conditions) {
      const Table::Column& column = *table_.find(condition.column);
      if (!std::ranges::contains(columns, column.name, &Table::Column::name)) {
        columns.push_back(column);
      }
      incoming_values += fmt::format(", {}{}", column.incoming_as_stored(), column.stored.collate);
      stored_values += fmt::format(", stored.{}", quote_name(column.name));
    }
    std::vector<std::int64_t> deletes;
    for (const Change& change : changes) deletes.push_back(change.deletes ? 1 : 0);
    // One change of each key fetches the stored row.
    std::vector<std::int64_t> stored_numbers(changes.size());
    for (std::size_t i = 0; i < groups.size(); ++i) {
      stored_numbers[groups[i].front()] = static_cast<std::int64_t>(changes.size() + i);
    }
    Incoming rows(columns, changes);
    rows.add("deletes", deletes).add("stored_number", stored_numbers);
    return table_.rule.rank(connection,
                            fmt::format(R"(
          SELECT ordinal - 1{1} FROM {0} WHERE deletes = 0 UNION ALL
          SELECT incoming.stored_number{2}
          FROM {0}, LATERAL (SELECT * FROM {3} AS stored WHERE {4} LIMIT 1) AS stored
          WHERE incoming.stored_number > 0)",
                                        rows.relation(), incoming_values, stored_values,
                                        table_.name.quoted(), same_key(table_)),
                            rows.parameters(), stop);
  }

  Table table_;
  WriterScope scope_;
  Log log_;
  Journal journal_{table_, scope_};
  int upserts_left_;
  connector::Revision::Columns revised_;  // Of the commit at hand.
  KeylessReviser reviser_{table_, scope_, log_};
};

}  // namespace

std::unique_ptr<Applier> make_row_applier(const Table& table, WriterScope scope, Log log) {
  return std::make_unique<RowApplier>(table, scope, std::move(log));
}

}  // namespace penstock::sinks::pg
