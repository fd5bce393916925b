#include "sinks/postgres/rows/keyless_reviser.h"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "sinks/postgres/rows/limit.h"
#include "sinks/postgres/rows/statements.h"
#include "sinks/postgres/undo/image.h"
#include "sinks/postgres/undo/journal.h"

namespace penstock::sinks::pg {
namespace {

// Searching a smaller table takes a few milliseconds.
constexpr std::int64_t kFewestBytesToIndex = std::int64_t{8} << 20U;

// A row's values as the table has them: those by which it is looked for, and all.
struct Texts {
  std::string_view match;
  std::string_view whole;
};

struct Probe {
  Change change;
  Texts texts;
};

struct Candidate {
  Texts texts;
  std::int64_t table;
  std::string_view address;
  std::optional<Position> journalled_at;
  bool is_taken = false;
  bool is_written = false;
};

// Changes to rows that are stored.
struct Targets {
  std::vector<Change> changes;
  std::vector<std::int64_t> tables;
  std::vector<std::string_view> addresses;

  void add(const Change& change, const Candidate& row) {
    changes.push_back(change);
    tables.push_back(row.table);
    addresses.push_back(row.address);
  }
};

// Decides, one position at a time, which stored row becomes which new one.
struct Pairing {
  std::multimap<std::string_view, Candidate> candidates;  // By `match`.
  bool has_identity;
  bool has_changing_columns;
  Position floor;

  Targets updates;
  Targets deletes;
  std::vector<Change> inserts;
  std::int64_t lost = 0;

  // Of equal rows, the one that the journal has at this position is the one, and one that it has
  // at another is not.
  Candidate* take(Position position, std::string_view match,
                  std::optional<std::string_view> whole) {
    Candidate* best = nullptr;
    const auto [first, last] = candidates.equal_range(match);
    for (Candidate& row : std::ranges::subrange(first, last) | std::views::values) {
      if (row.is_taken || row.journalled_at.value_or(position) != position ||
          row.texts.whole != whole.value_or(row.texts.whole)) {
        continue;
      }
      if (best == nullptr || row.journalled_at) best = &row;
    }
    if (best != nullptr) best->is_taken = true;
    return best;
  }

  void pair(Position position, std::span<const Probe> before, std::vector<Probe> after,
            bool is_unsure) {
    std::vector<std::pair<Change, Candidate*>> found;
    std::multiset<std::string_view> not_found;
    for (const Probe& old : before) {
      if (Candidate* row = take(position, old.texts.match, old.texts.whole)) {
        found.emplace_back(old.change, row);
      } else {
        not_found.insert(old.texts.whole);
      }
    }
    const std::size_t missing = not_found.size();
    const bool searches = has_identity && (is_unsure || missing > 0);

    // A row that stays as it is may have moved, and then needs a new journal entry.
    const auto place = [&](auto choose) {
      std::erase_if(after, [&](const Probe& row) {
        Candidate* stored = choose(row);
        if (stored == nullptr) return false;
        stored->is_written = has_changing_columns && (stored->texts.whole != row.texts.whole ||
                                                      (position > floor && !stored->journalled_at));
        if (stored->is_written) updates.add(row.change, *stored);
        return true;
      });
    };
    for (const bool must_be_equal : {true, false}) {
      place([&](const Probe& row) -> Candidate* {
        const auto own = std::ranges::find_if(found, [&](const auto& each) {
          return !must_be_equal || each.second->texts.whole == row.texts.whole;
        });
        if (own != found.end()) {
          Candidate* stored = own->second;
          found.erase(own);
          return stored;
        }
        if (!searches) return nullptr;
        return take(position, row.texts.match,
                    must_be_equal ? std::optional(row.texts.whole) : std::nullopt);
      });
    }
    for (const auto& [change, row] : found) {
      row->is_written = true;
      deletes.add(change, *row);
    }
    // A row that no new key concerns was written before, if in a form that has since changed.
    std::erase_if(after,
                  [&](const Probe& row) { return !not_found.extract(row.texts.whole).empty(); });
    // Without an identity, a row that was edited cannot be told from one that was deleted.
    const std::size_t skipped = has_identity ? 0 : std::min(not_found.size(), after.size());
    lost += static_cast<std::int64_t>(skipped);
    for (const Probe& row : after | std::views::drop(skipped)) inserts.push_back(row.change);
  }
};

struct Revising {
  Connection& connection;
  const Table& table;
  const WriterScope& scope;
  const connector::Revision& revision;
  WriterState& state;
  std::stop_token stop;

  const std::vector<std::string>& identity = revision.columns.identity;
  std::string stream = revision.after.stream;
  Position floor = state.floor.at(stream).through;
  std::string journal = Journal::table_in(table.name.schema).quoted();

  std::vector<Table::Column> named(const std::vector<std::string>& names) const {
    auto columns = table.columns;
    std::erase_if(columns,
                  [&](const auto& column) { return !std::ranges::contains(names, column.name); });
    return columns;
  }

  std::vector<Table::Column> matched_columns() const {
    std::vector<std::string> names = identity;
    names.append_range(revision.columns.variants);
    return identity.empty() ? table.columns : named(names);
  }

  static std::string stored_texts(const std::vector<Table::Column>& columns) {
    return texts_of_stored(
        {std::from_range, columns | std::views::transform(&Table::Column::stored)});
  }

  Result<Reply> read_texts(const Incoming& rows) const {
    return connection.execute(
        fmt::format("SELECT {}, {} FROM {} ORDER BY ordinal", texts_of_incoming(matched_columns()),
                    texts_of_incoming(table.columns), rows.relation()),
        rows.parameters(), stop);
  }

  // Of any number of equal rows, no more than there are probes.
  Result<Reply> read_candidates(const Incoming& rows) const {
    const auto columns = matched_columns();
    // An index can serve an identity. IS TRUE makes the planner hash the probes.
    const std::string is_probed =
        identity.empty()
            ? fmt::format("({} IN (SELECT texts FROM probed)) IS TRUE", stored_texts(columns))
            : fmt::format(
                  "({}) IN (SELECT {} FROM {})",
                  each(named(identity),
                       [](const auto& one) { return "stored." + quote_name(one.name); }),
                  each(named(identity), [](const auto& one) { return one.incoming_as_stored(); }),
                  rows.relation());
    return connection.execute(
        fmt::format(R"(
        WITH probed AS (SELECT {probe} AS texts, count(*) FROM {rows} GROUP BY 1),
        found AS MATERIALIZED (
            SELECT {match} AS texts, {whole} AS whole, tableoid AS tab, ctid AS address
            FROM {table} AS stored WHERE {is_probed}),
        entries AS MATERIALIZED (
            SELECT row_table, row_address, unit, unit_index FROM {journal}
            WHERE row_address IS NOT NULL AND (sink_id <> {sink} OR source <> {source} OR unit > {floor})
              AND ((row_table, row_address) IN (SELECT tab, address FROM found)) IS TRUE),
        ranked AS (
            SELECT *, row_number() OVER (PARTITION BY whole, unit IS NULL ORDER BY address) AS n
            FROM found LEFT JOIN entries ON (row_table, row_address) = (tab, address))
        SELECT texts, whole, tab, address, unit, unit_index FROM ranked JOIN probed USING (texts)
        WHERE n <= count OR unit IS NOT NULL)",
                    fmt::arg("probe", texts_of_incoming(columns)),
                    fmt::arg("rows", rows.relation()), fmt::arg("match", stored_texts(columns)),
                    fmt::arg("whole", stored_texts(table.columns)),
                    fmt::arg("table", table.name.quoted()), fmt::arg("is_probed", is_probed),
                    fmt::arg("journal", journal), fmt::arg("sink", scope.sink_id),
                    fmt::arg("source", quote_literal(stream)), fmt::arg("floor", floor.unit)),
        rows.parameters(), stop);
  }

  static Incoming addressed(const std::vector<Table::Column>& columns, const Targets& targets) {
    Incoming rows(columns, targets.changes);
    rows.add("stored_table", targets.tables).add("stored_address", targets.addresses);
    return rows.add_places(targets.changes, routes_of(targets.changes, {}));
  }

  static constexpr std::string_view kAtAddress =
      "stored.ctid = incoming.stored_address::tid AND stored.tableoid = incoming.stored_table::oid";

  static Result<> expect(std::int64_t done, const Targets& targets) {
    if (done == std::ssize(targets.changes)) return {};
    return fail_for_now("rows that were to be corrected have changed meanwhile",
                        "if this repeats, change the trigger or security policy that keeps them");
  }

  // An entry's address may be out of date, so all of a position go but those of rows that stay.
  Result<> forget_entries(const Pairing& pairing) const {
    Targets touched = pairing.updates;
    touched.changes.append_range(pairing.deletes.changes);
    std::vector<std::string_view> staying;
    for (const Candidate& row : pairing.candidates | std::views::values) {
      if (!row.is_written && row.journalled_at) staying.push_back(row.address);
    }
    std::erase_if(touched.changes,
                  [&](const Change& change) { return change.position() <= floor; });
    if (touched.changes.empty()) return {};
    Incoming places;
    places.add_places(touched.changes, routes_of(touched.changes, {}));
    auto parameters = places.parameters();
    parameters.push_back(postgres::ArrayParameter::of_texts(staying));
    TRY(connection.execute(fmt::format(R"(
        DELETE FROM {0} WHERE {1} AND (source = {2} OR starts_with(source, {2} || ' ('))
          AND row_address::text <> ALL (${3})
          AND (unit, unit_index) IN (SELECT unit, unit_index FROM {4}))",
                                       journal, scope.all(), quote_literal(stream),
                                       parameters.size(), places.relation()),
                           parameters, stop));
    return {};
  }

  Result<> remove(const Targets& targets) const {
    if (targets.changes.empty()) return {};
    const Incoming rows = addressed({}, targets);
    const Reply gone =
        TRY(connection.execute(fmt::format("DELETE FROM {} AS stored USING {} WHERE {}",
                                           table.name.quoted(), rows.relation(), kAtAddress),
                               rows.parameters(), stop));
    return expect(gone.affected_rows(), targets);
  }

  Result<> update(const Targets& all, bool are_final) const {
    Targets targets;
    for (const auto& [change, oid, address] :
         std::views::zip(all.changes, all.tables, all.addresses)) {
      if ((change.position() <= floor) == are_final)
        targets.add(change, {.table = oid, .address = address});
    }
    if (targets.changes.empty()) return {};
    TRY(check_limits(targets.changes, table));
    const Incoming rows = addressed(table.columns, targets);
    const auto assignment = [](const Table::Column& column) {
      return fmt::format("{} = {}", quote_name(column.name), column.incoming());
    };
    const std::string statement = fmt::format(
        "UPDATE {} AS stored SET {} FROM {} WHERE {}", table.name.quoted(),
        each(named(revision.columns.changing), assignment), rows.relation(), kAtAddress);
    if (are_final)
      return expect(TRY(connection.execute(statement, rows.parameters(), stop)).affected_rows(),
                    targets);
    const std::int64_t step =
        std::exchange(state.sequence, state.sequence + std::ssize(targets.changes));
    return expect(
        TRY(Journal(table, scope)
                .record_written(connection, statement, rows, "incoming.ordinal", step, stop)),
        targets);
  }

  // False while the table is too small to need one.
  Result<bool> provide_index(const Log& log) const {
    const Reply found =
        TRY(connection.execute(R"(
        SELECT pg_table_size($1::oid) >= $2 OR relkind = 'p', pg_has_role(relowner, 'USAGE'), EXISTS (
            SELECT FROM pg_catalog.pg_index JOIN pg_catalog.pg_attribute
              ON attrelid = indrelid AND attnum = indkey[0]
            WHERE indrelid = c.oid AND attname = ANY ($3))
        FROM pg_catalog.pg_class c WHERE oid = $1::oid)",
                               {table.oid, kFewestBytesToIndex,
                                postgres::ArrayParameter::of_texts(std::vector<std::string_view>(
                                    identity.begin(), identity.end()))},
                               stop));
    if (found.boolean(0, 2) || !found.boolean(0, 0)) return found.boolean(0, 2);
    const std::string index =
        fmt::format("CREATE INDEX ON {} ({})", table.name.quoted(), quote_names(identity));
    if (found.boolean(0, 1) && TRY(postgres::created_for(connection, table.name, stop)) == "sink") {
      TRY(connection.execute(index, {}, stop));
      log.info("ran {}, to find the rows that history corrects", index);
    } else {
      log.warn("each correction by history reads all of {}, until it has this index: {};",
               table.name.quoted(), index);
    }
    return true;
  }
};

}  // namespace

Result<std::vector<Change>> KeylessReviser::revise(Connection& connection,
                                                   const connector::Revision& revision,
                                                   WriterState& state, std::stop_token stop) {
  if (!table.can_undo) {
    return fail("a view or a foreign table has no row addresses", "write to the table itself");
  }
  // Two writers that search at once could choose the same one of two equal rows.
  TRY(connection.execute("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))",
                         {fmt::format("{}undo {}", postgres::kOwnTablePrefix, table.oid)}, stop));
  const Revising revising{connection, table, scope, revision, state, stop};
  if (!revising.identity.empty() && !has_looked_for_index)
    has_looked_for_index = TRY(revising.provide_index(log));

  std::vector<Change> changes = changes_of({&revision.before, 1});
  changes.append_range(changes_of({&revision.after, 1}));
  const Incoming rows(table.columns, changes);
  const Reply texts = TRY(revising.read_texts(rows));
  std::map<Position, std::pair<std::vector<Probe>, std::vector<Probe>>> probes;
  for (int i = 0; i < texts.size(); ++i) {
    auto& [before, after] = probes[changes[i].position()];
    (i < revision.before.size() ? before : after)
        .push_back({changes[i], {texts.text(i, 0), texts.text(i, 1)}});
  }

  const Reply stored = TRY(revising.read_candidates(rows));
  Pairing pairing{.has_identity = !revising.identity.empty(),
                  .has_changing_columns = !revision.columns.changing.empty(),
                  .floor = revising.floor};
  for (int i = 0; i < stored.size(); ++i) {
    Candidate row{{stored.text(i, 0), stored.text(i, 1)}, stored.integer(i, 2), stored.text(i, 3)};
    if (!stored.text(i, 4).empty())
      row.journalled_at = {stored.integer(i, 4), stored.integer(i, 5)};
    pairing.candidates.emplace(row.texts.match, row);
  }
  for (auto& [position, own] : probes) {
    pairing.pair(position, own.first, std::move(own.second), position <= revision.unsure_through);
  }

  TRY(revising.forget_entries(pairing));
  TRY(revising.remove(pairing.deletes));
  TRY(revising.update(pairing.updates, /*are_final=*/true));
  TRY(revising.update(pairing.updates, /*are_final=*/false));
  if (pairing.lost > 0) {
    log.warn("{} rows that history would correct have been edited in {}, or deleted, and stay so",
             pairing.lost, table.name.quoted());
  }
  return std::move(pairing.inserts);
}

}  // namespace penstock::sinks::pg
