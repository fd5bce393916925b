#include "lookup/postgres/ledger.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "lookup/key_text.h"
#include "lookup/postgres/values.h"
#include "postgres/binary_format.h"
#include "postgres/errors.h"

namespace penstock::lookup::pg {
namespace {

using postgres::ArrayParameter;
using postgres::Connection;
using postgres::quote_name;
using postgres::Reply;

constexpr std::int64_t kLedgerVersion = 1;
// Entries whose keys users deleted are swept once the ledger has grown by this many, or doubled.
constexpr std::int64_t kLeastGrowthBetweenSweeps = 10'000;

constexpr std::string_view kProgressDefinition = R"(
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    target text NOT NULL,
    pipeline text NOT NULL,
    source text NOT NULL,
    format_version integer NOT NULL,
    target_oid regclass NOT NULL,
    epoch bigint NOT NULL,
    commits bigint NOT NULL DEFAULT 0,
    progress jsonb,
    settled_unit bigint NOT NULL DEFAULT -1,
    settled_index bigint NOT NULL DEFAULT 0,
    sweep_after bigint NOT NULL DEFAULT 0,
    updated_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (target, pipeline, source))";

// `was_there`: another population had added the key, so it counts everywhere, and this entry only
// keeps it in the table. `added_at` tells the row from one that a user has since put in its place.
constexpr std::string_view kEntryDefinition = R"(
    population integer NOT NULL,
    key text COLLATE "C" NOT NULL,
    unit bigint NOT NULL,
    index bigint NOT NULL,
    was_there boolean NOT NULL,
    added_at timestamptz,
    PRIMARY KEY (population, key))";

// For a table with columns: the keys from before the source was read again, and the unit whose row
// has since given each its values.
constexpr std::string_view kRefillDefinition = R"(
    population integer NOT NULL,
    key text COLLATE "C" NOT NULL,
    unit bigint,
    PRIMARY KEY (population, key))";

// Continues `WITH gone AS (... RETURNING *)`, which deletes entries of the populations in $1.
constexpr std::string_view kDeleteGoneKeys = R"(
    DELETE FROM {table} USING gone
    WHERE {has_gone_key} AND coalesce(gone.added_at = {added_at}, true) AND NOT EXISTS (
      SELECT FROM {ledger} l
      WHERE l.population = ANY ({siblings}) AND l.population <> ALL ($1::integer[])
        AND l.key = gone.key))";

std::string array_of(auto&& numbers) { return fmt::format("{{{}}}", fmt::join(numbers, ",")); }

Position position_at(const Reply& reply, int row, int column) {
  return {reply.integer(row, column), reply.integer(row, column + 1)};
}

}  // namespace

Ledger::Ledger(const TableSettings& settings, const KeySearch& search, Log log)
    : settings_(settings),
      layout_(settings.layout),
      search_(search),
      log_(std::move(log)),
      entries_(layout_.beside("ledger")),
      progress_(layout_.beside("populations")),
      refills_(layout_.beside("refills")) {
  for (const std::string& source : settings.sources) populations_[source];
}

Result<> Ledger::check(Connection& connection, std::stop_token stop) const {
  std::vector tables{entries_, progress_};
  if (!layout_.columns.empty()) tables.push_back(refills_);
  for (const auto& table : tables) {
    if (!TRY(postgres::exists(connection, table, stop))) {
      return postgres::check_can_create(connection, table, stop);
    }
    TRY(postgres::check_privileges(connection, table, {"SELECT", "INSERT", "UPDATE", "DELETE"},
                                   stop));
  }
  const Reply newer = TRY(execute(
      connection, "SELECT FROM {populations} WHERE id = ANY ({siblings}) AND format_version > $1",
      {kLedgerVersion}, stop));
  if (newer.size() == 0) return {};
  return fail(fmt::format("its ledger in {} was stored by a newer Penstock", entries_.quoted()),
              "upgrade Penstock");
}

Result<> Ledger::create(Connection& connection, std::stop_token stop) {
  TRY(postgres::ensure_table(connection, progress_, kProgressDefinition, "populations", stop));
  if (TRY(postgres::ensure_table(connection, entries_, kEntryDefinition, "ledger", stop))) {
    TRY(execute(connection, "CREATE INDEX ON {ledger} (population, unit, index)", {}, stop));
  }
  if (!layout_.columns.empty() &&
      TRY(postgres::ensure_table(connection, refills_, kRefillDefinition, "refills", stop))) {
    TRY(execute(connection, "CREATE INDEX ON {refills} (population, unit)", {}, stop));
  }
  // The ledger follows a table that was renamed.
  TRY(execute(connection, R"(
      UPDATE {populations} p SET target = $1 WHERE target_oid = $2::regclass AND NOT EXISTS (
        SELECT FROM {populations} WHERE (target, pipeline, source) = ($1, p.pipeline, p.source)))",
              {layout_.name.table, layout_.name.quoted()}, stop));
  return describe_table(connection, stop);
}

Result<> Ledger::describe_table(Connection& connection, std::stop_token stop) {
  table_ = TRY(postgres::describe(connection, layout_.name, stop))
               .value_or(postgres::TableDescription());
  const auto* column = table_.find(layout_.time_column);
  has_time_column_ = column != nullptr && column->type_name.starts_with("timestamp");
  return {};
}

Result<> Ledger::attach(Connection& connection, std::stop_token stop) {
  if (populations_.size() == 1 && TRY(postgres::exists(connection, progress_, stop))) {
    auto& [source, population] = *populations_.begin();
    const Reply row = TRY(execute(
        connection, "SELECT id FROM {populations} WHERE (target, pipeline, source) = ($1, $2, $3)",
        {layout_.name.table, settings_.pipeline, source}, stop));
    if (row.size() > 0) {
      population.id = row.integer(0, 0);
      return {};
    }
  }
  populations_.clear();
  return {};
}

Result<Takeover> Ledger::take_over(Connection& connection, const std::string& source,
                                   std::stop_token stop) {
  TRY(lock(connection, stop));
  if (populations_.size() == 1) TRY(adopt_renamed_source(connection, source, stop));
  // As with a sink's, the epoch comes from the clock, and a copy that resumes keeps it.
  Population& population = populations_.at(source);
  const Reply row = TRY(execute(connection, R"(
      INSERT INTO {populations} AS p (target, pipeline, source, format_version, target_oid, epoch)
      VALUES ($1, $2, $3, $4, $5::regclass,
              coalesce(nullif($6::bigint, 0), extract(epoch FROM clock_timestamp()) * 1000000))
      ON CONFLICT (target, pipeline, source) DO UPDATE
      SET epoch = greatest(excluded.epoch, p.epoch + ($6 = 0)::integer) WHERE $6 = 0 OR p.epoch <= $6
      RETURNING id, epoch, commits, progress, target_oid <> $5::regclass)",
                                {layout_.name.table, settings_.pipeline, source, kLedgerVersion,
                                 layout_.name.quoted(), population.epoch},
                                stop));
  if (row.size() == 0) return taken_over();
  const std::int64_t id = row.integer(0, 0);
  population.id = id;
  population.epoch = row.integer(0, 1);
  population.commits = row.integer(0, 2);
  if (settings_.deduplicates) TRY(warn_of_others(connection, id, stop));
  return Takeover{std::string(row.text(0, 3)), row.boolean(0, 4)};
}

// It finds the row that `take_over` would, also under a source's old name.
Result<std::string> Ledger::follow(Connection& connection, const std::string& source,
                                   std::stop_token stop) {
  if (!TRY(postgres::exists(connection, progress_, stop))) return "";
  const std::vector<std::string_view> others(settings_.other_sources.begin(),
                                             settings_.other_sources.end());
  const Reply row =
      TRY(execute(connection, R"(
      SELECT id, progress FROM {populations}
      WHERE id = ANY ({siblings}) AND pipeline = $1 AND source <> ALL ($3)
      ORDER BY source = $2 DESC, updated_at DESC LIMIT 1)",
                  {settings_.pipeline, source, ArrayParameter::of_texts(others)}, stop));
  if (row.size() == 0) return "";
  populations_.at(source).id = row.integer(0, 0);
  return std::string(row.text(0, 1));
}

Result<> Ledger::adopt(Connection& connection, const std::string& pipeline,
                       std::stop_token stop) const {
  if (!TRY(postgres::exists(connection, progress_, stop))) return {};
  TRY(lock(connection, stop));
  TRY(execute(connection, R"(
      UPDATE {populations} SET pipeline = $1 WHERE id = ANY ({siblings}) AND pipeline = $2
        AND NOT EXISTS (SELECT FROM {populations} WHERE id = ANY ({siblings}) AND pipeline = $1))",
              {settings_.pipeline, pipeline}, stop));
  return {};
}

Result<> Ledger::adopt_renamed_source(Connection& connection, const std::string& source,
                                      std::stop_token stop) const {
  const std::vector<std::string_view> others(settings_.other_sources.begin(),
                                             settings_.other_sources.end());
  TRY(execute(connection, R"(
      UPDATE {populations} SET source = $2 WHERE id = (
        SELECT id FROM {populations}
        WHERE id = ANY ({siblings}) AND pipeline = $1 AND source <> ALL ($3)
        ORDER BY source = $2 DESC, updated_at DESC LIMIT 1))",
              {settings_.pipeline, source, ArrayParameter::of_texts(others)}, stop));
  return {};
}

Result<> Ledger::warn_of_others(Connection& connection, std::int64_t id,
                                std::stop_token stop) const {
  const Reply others = TRY(execute(connection, R"(
      SELECT pipeline, source FROM {populations} p
      WHERE id = ANY ({siblings}) AND id <> $1
        AND (SELECT true FROM {ledger} WHERE population = p.id ORDER BY key LIMIT 1))",
                                   {id}, stop));
  for (int row = 0; row < others.size(); ++row) {
    log_.warn(
        "{} has keys from source '{}' of pipeline '{}', which count here as already seen; if that "
        "is this pipeline's old name, empty the table and run once with --clear-state",
        layout_.name.quoted(), others.text(row, 1), others.text(row, 0));
  }
  return {};
}

Result<bool> Ledger::is_in_use(Connection& connection, std::stop_token stop) const {
  const Reply readable = TRY(connection.execute(
      "SELECT has_table_privilege(to_regclass($1), 'SELECT')", {progress_.quoted()}, stop));
  if (readable.text(0, 0) == "f") {
    log_.warn("this role may not read {}, so any keys that a pipeline added to {} remain its own",
              progress_.quoted(), layout_.name.quoted());
  }
  if (!readable.boolean(0, 0)) return false;
  if (!TRY(execute(connection, "SELECT {siblings} <> '{{}}'", {}, stop)).boolean(0, 0))
    return false;
  TRY(postgres::check_privileges(connection, entries_, {"SELECT", "DELETE"}, stop));
  return true;
}

Result<std::int64_t> Ledger::clear(Connection& connection, std::stop_token stop) {
  // The pipeline may have filled the table before its `sql` was taken out.
  if (!TRY(is_in_use(connection, stop))) return 0;
  const Reply any = TRY(
      execute(connection, "SELECT FROM {populations} WHERE id = ANY ({siblings}) AND pipeline = $1",
              {settings_.pipeline}, stop));
  if (any.size() == 0) return 0;
  TRY(lock(connection, stop));
  TRY(describe_table(connection, stop));
  const Reply mine = TRY(execute(connection, R"(
      WITH cleared AS (
        UPDATE {populations} SET progress = NULL, settled_unit = DEFAULT, settled_index = DEFAULT
        WHERE id = ANY ({siblings}) AND pipeline = $1 RETURNING id)
      SELECT ARRAY(SELECT id FROM cleared))",
                                 {settings_.pipeline}, stop));
  constexpr std::string_view kAll =
      "WITH gone AS (DELETE FROM {ledger} WHERE population = ANY ($1::integer[]) RETURNING *)";
  return TRY(execute(connection, fmt::format("{} {}", kAll, kDeleteGoneKeys),
                     {std::string(mine.text(0, 0))}, stop))
      .affected_rows();
}

Result<std::vector<KeyChange>> Ledger::fill(Connection& connection, const TableCommit& filling,
                                            std::stop_token stop) {
  const std::int64_t id = populations_.at(filling.source).id;
  if (filling.undo_after || !filling.keys.empty()) TRY(lock(connection, stop));
  const bool sweep_is_due = TRY(advance(connection, filling, stop));
  if (filling.starts_pass && !layout_.columns.empty()) {
    TRY(execute(connection, "DELETE FROM {refills} WHERE population = $1", {id}, stop));
    TRY(execute(connection,
                "INSERT INTO {refills} SELECT population, key FROM {ledger} WHERE population = $1 "
                "AND NOT was_there",
                {id}, stop));
  }
  std::vector<KeyChange> outcome;
  if (filling.undo_after) TRY(undo(connection, id, *filling.undo_after, outcome, stop));
  if (filling.keys.empty()) return outcome;
  if (sweep_is_due) TRY(sweep(connection, id, stop));
  TRY(add(connection, id, filling, outcome, stop));
  return outcome;
}

Result<> Ledger::lock(Connection& connection, std::stop_token stop) const {
  TRY(connection.execute(
      "SELECT pg_advisory_xact_lock(hashtextextended($1, 0)), set_config('jit', 'off', true)",
      {fmt::format("{}.{}", layout_.name.schema, layout_.name.table)}, stop));
  return {};
}

void Ledger::committed(const std::string& source) {
  Population& population = populations_.at(source);
  population.commits = population.commits_if_committed;
}

Result<bool> Ledger::advance(Connection& connection, const TableCommit& filling,
                             std::stop_token stop) {
  auto& [id, epoch, commits, commits_if_committed] = populations_.at(filling.source);
  // There can be more commits than we know of, whose replies were lost.
  const Reply moved =
      TRY(execute(connection, R"(
      UPDATE {populations} SET commits = commits + 1, progress = $4, updated_at = now(),
        target_oid = $7::regclass,
        settled_index = CASE WHEN ($5::bigint, $6::bigint) > (settled_unit, settled_index)
                             THEN $6 ELSE settled_index END,
        settled_unit = greatest(settled_unit, $5)
      WHERE id = $1 AND epoch = $2 AND commits >= $3
      RETURNING sweep_after <= 0, commits)",
                  {id.load(), epoch, commits.load(), filling.progress, filling.settled.unit,
                   filling.settled.index, layout_.name.quoted()},
                  stop));
  if (moved.size() == 1) {
    commits_if_committed = moved.integer(0, 1);
    return moved.boolean(0, 0);
  }
  const Reply newer =
      TRY(execute(connection, "SELECT FROM {populations} WHERE id = $1 AND epoch > $2",
                  {id.load(), epoch}, stop));
  return newer.size() > 0 ? taken_over() : progress_lost();
}

std::string Ledger::insertion(const Entries& entries,
                              std::vector<postgres::Parameter>& parameters) const {
  auto [relation, columns, values] = SentEntries::of(entries, table_, parameters);
  if (has_time_column_ && !std::ranges::contains(entries.columns, layout_.time_column)) {
    columns.push_back(quote_name(layout_.time_column));
    values.emplace_back("clock_timestamp()");
  }
  columns.push_back(quote_name(layout_.column));
  values.emplace_back("n.key");
  return fmt::format(
      "INSERT INTO {0} ({1}) SELECT {2} FROM {3} "
      "WHERE NOT EXISTS (SELECT FROM {0} WHERE {4}) AND n.key NOT IN (SELECT key FROM ({5}) r) "
      "RETURNING {6} AS key, {7} AS added_at",
      layout_.from(), fmt::join(columns, ", "), fmt::join(values, ", "), relation,
      layout_.has("n.key"), search_.respelled_rows(entries.keys, parameters), layout_.stored_key(),
      added_at());
}

std::string Ledger::update(const Entries& entries, std::vector<postgres::Parameter>& parameters,
                           std::string_view condition) const {
  const auto [relation, columns, values] = SentEntries::of(entries, table_, parameters);
  // Not every type has "=".
  return fmt::format(
      "UPDATE {0} SET ({1}) = ROW({2}) FROM ({3}) f JOIN {4} ON n.key = f.key "
      "WHERE {5} AND ROW(t.{6})::text <> ROW({2})::text AND {7} RETURNING 1",
      layout_.from(), fmt::join(columns, ", "), fmt::join(values, ", "),
      search_.rows(entries.keys, parameters), relation, layout_.has_exactly("f.stored"),
      fmt::join(columns, ", t."), condition);
}

std::string Ledger::added_at() const {
  return fmt::format("{}::timestamptz",
                     has_time_column_ ? "t." + quote_name(layout_.time_column) : "NULL");
}

// A key that nobody's ledger lists was put there by a user, and gets no entry. Entries of a key
// that had to be added are left from before a user deleted it.
Result<> Ledger::add(Connection& connection, std::int64_t id, const TableCommit& filling,
                     std::vector<KeyChange>& outcome, std::stop_token stop) const {
  const auto part = [&](auto member) {
    return array_of(filling.found_at | std::views::transform(member));
  };
  std::vector<postgres::Parameter> parameters{id, part(&Position::unit), part(&Position::index)};
  const std::vector names(std::from_range, layout_.columns | std::views::transform(&Column::name));
  const Entries entries{filling.keys, names, filling.values};
  const std::string insert = insertion(entries, parameters);
  const Reply found = TRY(execute(connection, R"(
      WITH added AS ({part}),
      found AS (
        SELECT f.*, added.key IS NOT NULL AS is_new, added.added_at
        FROM unnest($4, $2::bigint[], $3::bigint[]) WITH ORDINALITY f (key, unit, index, place)
        LEFT JOIN added ON added.key = f.key),
      outdated AS (
        DELETE FROM {ledger} l USING added
        WHERE cardinality({siblings}) > 1
          AND l.population = ANY (array_remove({siblings}, $1)) AND l.key = added.key),
      noted AS (
        INSERT INTO {ledger} AS l (population, key, unit, index, was_there, added_at)
        SELECT $1, key, unit, index, NOT is_new, coalesce(f.added_at, known.added_at)
        FROM found f LEFT JOIN LATERAL (
          SELECT true AS is_listed, added_at FROM {ledger}
          WHERE NOT is_new AND population = ANY ({siblings}) AND key = f.key LIMIT 1) known ON true
        WHERE is_new OR is_listed
        ON CONFLICT (population, key) DO UPDATE
        SET unit = excluded.unit, index = excluded.index, added_at = excluded.added_at,
            was_there = l.was_there AND excluded.was_there
        WHERE NOT excluded.was_there OR (excluded.unit, excluded.index) < (l.unit, l.index)
        RETURNING 1),
      counted AS (
        UPDATE {populations} SET sweep_after = sweep_after - (SELECT count(*) FROM noted)
        WHERE id = $1)
      SELECT is_new, {hash_of_key} FROM found ORDER BY place)",
                                  parameters, stop, insert));
  for (int row = 0; row < found.size(); ++row) {
    outcome.push_back({std::string(filling.keys[row]),
                       {found.boolean(row, 0) ? filling.found_at[row] : Presence::kNever},
                       parse_hash(found.text(row, 1))});
  }
  if (names.empty()) return {};
  parameters = {id, part(&Position::unit)};
  const std::string refill = update(entries, parameters, "f.key IN (SELECT key FROM due)");
  TRY(execute(connection, R"(
      WITH due AS (
        UPDATE {refills} r SET unit = n.unit FROM unnest($3, $2::bigint[]) n (key, unit)
        WHERE population = $1 AND r.key = n.key AND r.unit IS NULL RETURNING r.key)
      {part})",
              parameters, stop, refill));
  return {};
}

Result<> Ledger::undo(Connection& connection, std::int64_t id, Position after,
                      std::vector<KeyChange>& outcome, std::stop_token stop) const {
  if (!layout_.columns.empty()) {
    TRY(execute(connection, "UPDATE {refills} SET unit = NULL WHERE population = $1 AND unit > $2",
                {id, after.unit}, stop));
  }
  constexpr std::string_view kOrphans = R"(
      WITH gone AS (
        DELETE FROM {ledger} WHERE population = $2 AND (unit, index) > ($3, $4) RETURNING *))";
  const Reply removed = TRY(execute(
      connection,
      fmt::format("{} {} RETURNING gone.key, {}", kOrphans, kDeleteGoneKeys, hash_of("gone.key")),
      {array_of(std::array{id}), id, after.unit, after.index}, stop));
  for (int row = 0; row < removed.size(); ++row) {
    outcome.push_back({normalized(removed.text(row, 0), layout_.ignore_case),
                       {},
                       parse_hash(removed.text(row, 1))});
  }
  return {};
}

Result<> Ledger::sweep(Connection& connection, std::int64_t id, std::stop_token stop) const {
  TRY(execute(connection, R"(
      WITH swept AS (
        DELETE FROM {ledger} gone
        WHERE population = $1 AND NOT EXISTS (SELECT FROM {table} WHERE {has_gone_key})
        RETURNING 1)
      UPDATE {populations} SET sweep_after = greatest($2,
        (SELECT count(*) FROM {ledger} WHERE population = $1) - (SELECT count(*) FROM swept))
      WHERE id = $1)",
              {id, kLeastGrowthBetweenSweeps}, stop));
  return {};
}

Result<> Ledger::release(Connection& connection, Keys keys, std::stop_token stop) const {
  std::vector<postgres::Parameter> parameters{ArrayParameter::of_texts(keys)};
  const std::string respelled = search_.respelled_rows(keys, parameters);
  TRY(execute(connection, R"(
      DELETE FROM {ledger} WHERE population = ANY ({siblings})
        AND key = ANY ($1 || ARRAY(SELECT stored FROM ({part}) r)))",
              parameters, stop, respelled));
  return {};
}

Result<> Ledger::look_up(Connection& connection, Keys keys, std::span<Presence> answers,
                         std::stop_token stop) const {
  // A table that several sources fill is never checked.
  const Population* own = populations_.size() == 1 ? &populations_.begin()->second : nullptr;
  std::vector<postgres::Parameter> parameters;
  std::string_view sql = "SELECT DISTINCT key, NULL, NULL, NULL FROM ({part}) t";
  if (own != nullptr) {
    parameters = {own->id.load(), own->commits.load()};
    // LIMIT keeps the join on the ledger's index, whatever its statistics say.
    sql = R"(
        SELECT DISTINCT t.key, l.unit, l.index, false FROM ({part}) t LEFT JOIN LATERAL (
          SELECT unit, index FROM {ledger}
          WHERE population = $1 AND key = t.stored AND NOT was_there LIMIT 1) l ON true
        UNION ALL SELECT '', 0, 0, true
        WHERE NOT EXISTS (SELECT FROM {populations} WHERE id = $1 AND commits >= $2))";
  }
  const std::string search = search_.rows(keys, parameters);
  const Reply rows = TRY(execute(connection, sql, parameters, stop, search));
  absl::flat_hash_map<std::string_view, Position> found;
  for (int row = 0; row < rows.size(); ++row) {
    if (rows.boolean(row, 3)) return progress_lost();
    Position& since = found.try_emplace(rows.text(row, 0), Presence::kAlways).first->second;
    if (rows.text(row, 1).empty()) continue;
    // Of a key in several spellings, the pipeline's first sighting counts.
    const Position at = position_at(rows, row, 1);
    since = since == Presence::kAlways ? at : std::min(since, at);
  }
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (const auto entry = found.find(keys[i]); entry != found.end()) answers[i] = {entry->second};
  }
  return {};
}

Result<RecentKeys> Ledger::recent_keys(Connection& connection, std::stop_token stop) const {
  RecentKeys recent;
  if (populations_.size() != 1) return recent;
  const Reply rows = TRY(execute(connection, R"(
      SELECT settled_unit, settled_index, l.key IS NOT NULL, l.key, l.unit, l.index
      FROM {populations} p LEFT JOIN {ledger} l
        ON l.population = $1 AND (l.unit, l.index) > (settled_unit, settled_index)
           AND NOT l.was_there
      WHERE p.id = $1)",
                                 {populations_.begin()->second.id.load()}, stop));
  if (rows.size() == 0) return progress_lost();
  recent.settled = position_at(rows, 0, 0);
  for (int row = 0; row < rows.size() && rows.boolean(row, 2); ++row) {
    recent.keys.push_back(
        {normalized(rows.text(row, 3), layout_.ignore_case), {position_at(rows, row, 4)}});
  }
  return recent;
}

Result<Reply> Ledger::execute(Connection& connection, std::string_view sql,
                              const std::vector<postgres::Parameter>& parameters,
                              std::stop_token stop, std::string_view part) const {
  auto reply = connection.execute(
      fmt::format(fmt::runtime(sql), fmt::arg("table", layout_.from()),
                  fmt::arg("ledger", entries_.quoted()), fmt::arg("refills", refills_.quoted()),
                  fmt::arg("populations", progress_.quoted()),
                  fmt::arg("siblings", fmt::format("ARRAY(SELECT id FROM {} WHERE target = {})",
                                                   progress_.quoted(),
                                                   postgres::quote_literal(layout_.name.table))),
                  fmt::arg("part", part), fmt::arg("hash_of_key", hash_of("key")),
                  fmt::arg("added_at", added_at()),
                  fmt::arg("has_gone_key", layout_.has_exactly("gone.key"))),
      parameters, stop);
  // Starting again creates whichever table a failover or a user has taken away.
  if (!reply && reply.error().code == postgres::kUndefinedTable && fills_table()) {
    reply.error().retry = Retry::kResume;
  }
  return reply;
}

}  // namespace penstock::lookup::pg
