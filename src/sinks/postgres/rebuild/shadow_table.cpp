#include "sinks/postgres/rebuild/shadow_table.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/text.h"
#include "connector/digest.h"
#include "connector/notes.h"
#include "connector/rebuild.h"
#include "postgres/errors.h"
#include "postgres/type_oids.h"
#include "sinks/postgres/rebuild/catalog_queries.h"

namespace penstock::sinks::pg {
namespace {

// In the note of columns. Its name comes first, so that a column is found whatever its type.
std::string mark_of(std::string_view name, std::string_view type = {}) {
  constexpr std::size_t kDigits = 10;
  return connector::digest(name).substr(0, kDigits) + ':' +
         (type.empty() ? "" : connector::digest(ascii_lower(type)).substr(0, kDigits));
}

std::vector<std::string> in_order(std::vector<std::string> names) {
  std::ranges::sort(names);
  return names;
}

}  // namespace

TableName shadow_of(const TableName& table) {
  return {table.schema,
          fmt::format("{}rebuild_{}", postgres::kOwnTablePrefix, connector::digest(table.table))};
}

std::string columns_note(const Table& table) {
  return each(
      table.columns, [](const Table::Column& one) { return mark_of(one.name, one.type.name); },
      ",");
}

Result<ShadowTable> ShadowTable::design(Connection& connection, const Request& request,
                                        const connector::SinkState& live, std::stop_token stop) {
  ShadowTable shadow(connection, request, stop);
  const auto existing = TRY(postgres::describe(connection, request.table.name, stop));
  if (!existing || !existing->is_table) {
    return fail(fmt::format("{} is not a table, so it cannot be rebuilt", shadow.live_),
                "have the sink write to the table itself");
  }
  if (existing->key_is_pending) {
    return fail(fmt::format("{} does not have its primary key yet", shadow.live_),
                "try again once no long query reads it");
  }
  shadow.oid_ = existing->oid;

  // The position of an aggregate has the names of its inputs, and not those of its key.
  std::vector<std::string> before = in_order(live.routing.key);
  const std::vector<std::string>& key = request.table.key;
  if (request.aggregate && !existing->unique_keys.empty())
    before = existing->has_unique_key(key) ? in_order(key) : existing->unique_keys.front();
  if (before != in_order(key.empty() ? request.upstream_key : key)) shadow.former_key_ = before;
  shadow.needs_key_ = !key.empty() && !existing->has_unique_key(key);

  TRY(shadow.design_columns(live));
  shadow.constraints_ = TRY(shadow.steps(queries::kConstraintSteps));
  return shadow;
}

Result<> ShadowTable::design_columns(const connector::SinkState& live) {
  const Table& wanted = request_->table;
  const auto note = connector::find_note(live.notes, connector::note::kColumns);
  knows_columns_ = note.has_value();
  const bool is_users = TRY(postgres::created_for(*connection_, wanted.name, stop_)).empty();
  const Reply found = TRY(ask(queries::kColumns));
  std::vector<std::string> seen;
  for (int row = 0; row < found.size(); ++row) {
    const std::string& name = seen.emplace_back(found.text(row, 0));
    const std::string_view type = found.text(row, 1);
    const std::string_view expression = found.text(row, 4);
    const std::string_view generated = found.text(row, 5);
    const Table::Column* column = wanted.find(name);
    // Without the note, a column that the sink no longer writes may be the user's.
    const bool was_written = note ? note->contains(mark_of(name)) : column != nullptr;
    if (was_written && column == nullptr) {
      differences_.push_back(fmt::format("lacks the column {}", quote_name(name)));
      continue;
    }
    if (!was_written && generated.empty()) {
      own_columns_.push_back(
          {name, fmt::format("({})::{}", expression.empty() ? "NULL" : expression, type)});
    }

    // The user may have chosen the type, so it stays unless the sink now gives another.
    const bool keeps_type =
        !was_written || (note ? note->contains(mark_of(name, column->type.name)) : is_users);
    std::string text = keeps_type
                           ? fmt::format("{} {}{}", quote_name(name), type, found.text(row, 2))
                           : new_column(*column);
    if (!keeps_type && note)
      differences_.push_back(fmt::format("has {} as {}", quote_name(name), column->type.name));
    if (!generated.empty()) {
      text +=
          fmt::format(" GENERATED ALWAYS AS ({}){}", expression, generated == "s" ? " STORED" : "");
    } else if (!expression.empty()) {
      text += fmt::format(" DEFAULT ({})", expression);
    }
    if (found.boolean(row, 3) && !std::ranges::contains(former_key_, name)) text += " NOT NULL";
    columns_.push_back(std::move(text));
  }
  for (const Table::Column& column : wanted.columns) {
    if (std::ranges::contains(seen, column.name)) continue;
    columns_.push_back(new_column(column));
    differences_.push_back(fmt::format("gains the column {}", quote_name(column.name)));
  }
  if (needs_key_) {
    columns_.push_back(
        fmt::format("{} ({})", request_->aggregate ? "UNIQUE NULLS NOT DISTINCT" : "PRIMARY KEY",
                    quote_names(wanted.key)));
  }
  return {};
}

// As in a table that the sink creates.
std::string ShadowTable::new_column(const Table::Column& column) const {
  const auto is_its_extreme = [&](const aggregate::Output& measure) {
    return measure.name == column.name && measure.is_extreme();
  };
  const bool is_ordered =
      std::ranges::contains(request_->table.key, column.name) ||
      (request_->aggregate && std::ranges::any_of(request_->aggregate->measures, is_its_extreme));
  const bool is_bytewise = is_ordered && equals_ignoring_case(column.type.name, "text");
  return fmt::format("{} {}{}", quote_name(column.name), column.type.name,
                     is_bytewise ? R"( COLLATE "C")" : "");
}

std::string ShadowTable::shape() const {
  return fmt::format("{} {} {}", oid_, columns_,
                     each(constraints_, [](const Step& step) { return step.statement; }));
}

Result<> ShadowTable::check_nothing_is_lost() const {
  const Reply rights =
      TRY(ask("SELECT pg_has_role(relowner, 'USAGE'), row_security_active(oid), current_user "
              "FROM pg_catalog.pg_class WHERE oid = {old}"));
  const std::string role = quote_name(rights.text(0, 2));
  if (!rights.boolean(0, 0)) {
    return fail(fmt::format("the role {} does not own {}, so it cannot replace it", role, live_),
                fmt::format("ALTER TABLE {} OWNER TO {};", live_, role));
  }
  if (rights.boolean(0, 1)) {
    return fail(fmt::format("row security may hide rows of {} from the role {}", live_, role),
                fmt::format("ALTER TABLE {} NO FORCE ROW LEVEL SECURITY;", live_));
  }

  const Reply dependants = TRY(ask(queries::kWouldBeLost));
  std::vector<std::string_view> lost;
  lost.reserve(dependants.size());
  for (int row = 0; row < dependants.size(); ++row) lost.push_back(dependants.text(row, 0));
  if (!lost.empty()) {
    return fail(fmt::format("a rebuild of {} would lose {}", live_, fmt::join(lost, ", and ")),
                "remove that first and add it again afterwards, or name only the other sinks");
  }

  for (const auto& [name, untouched] : own_columns_) {
    // Not every type has "=".
    const std::string search =
        fmt::format("SELECT FROM {} WHERE {}::text IS DISTINCT FROM {}::text LIMIT 1", live_,
                    quote_name(name), untouched);
    if (TRY(connection_->execute(search, {}, stop_)).size() == 0) continue;
    return fail(
        fmt::format("a rebuild of {} would lose the values in the column {}, which the sink is "
                    "not known to have written",
                    live_, quote_name(name)),
        fmt::format(
            "copy them to a table of your own, and run ALTER TABLE {} DROP COLUMN {};{}", live_,
            quote_name(name),
            knows_columns_ ? "" : " if the old file writes it, first run that with this version"));
  }
  return {};
}

Result<> ShadowTable::check_has_no_row_before(const std::string& column, std::int64_t block) const {
  const auto columns = TRY(postgres::describe_columns(*connection_, oid_, stop_));
  const auto found = std::ranges::find(columns, column, &StoredColumn::name);
  constexpr std::array kNumbers{postgres::oid::kInt4, postgres::oid::kInt8,
                                postgres::oid::kNumeric};
  if (found == columns.end() || !std::ranges::contains(kNumbers, found->base_type)) return {};
  const std::string earlier =
      fmt::format("FROM {} WHERE {} < {}", live_, quote_name(column), block);
  const Reply least = TRY(connection_->execute(
      fmt::format("SELECT min({}) {}", quote_name(column), earlier), {}, stop_));
  if (least.is_null(0, 0)) return {};
  return fail(
      fmt::format("a rebuild of {} would lose its rows from before block {}, where the sink began",
                  live_, block),
      fmt::format("set `start_at: {}` to have them made anew, or run DELETE {};", least.text(0, 0),
                  earlier));
}

Result<> ShadowTable::check_rows_have_a_key_of(const std::string& keys) const {
  std::string is_listed = "false";
  const auto columns = TRY(postgres::describe_columns(*connection_, oid_, stop_));
  for (const StoredColumn& column : columns) {
    if (column.collate.empty()) continue;
    is_listed += fmt::format(R"( OR lower(btrim(t.{}::text COLLATE "C")) IN (TABLE listed))",
                             quote_name(column.name));
  }
  const Reply found =
      TRY(connection_->execute(fmt::format(R"(WITH listed AS (SELECT lower(k COLLATE "C")
                                     FROM string_to_table($1, chr(10)) AS k WHERE k <> '')
                     SELECT count(*) FILTER (WHERE ({}) IS NOT TRUE), count(*) FROM {} AS t)",
                                           is_listed, live_),
                               {keys}, stop_));
  if (found.integer(0, 0) == 0) return {};
  return fail(fmt::format("a rebuild of {} would lose the rows of keys that were removed from its "
                          "watchlists, and {} of its {} rows show no key that is listed now",
                          live_, found.integer(0, 0), found.integer(0, 1)),
              "add the keys again; if none was removed, or their rows may go, use --allow-loss");
}

Result<> ShadowTable::check_are_constant(const std::vector<std::string>& names) const {
  return check_equal_to_a_row_of(live_, names);
}

Result<> ShadowTable::check_constants_stay(const std::vector<std::string>& names) const {
  return check_equal_to_a_row_of(shadow_, names);
}

Result<> ShadowTable::check_equal_to_a_row_of(const std::string& table,
                                              const std::vector<std::string>& names) const {
  const auto columns = TRY(postgres::describe_columns(*connection_, oid_, stop_));
  for (const std::string& name : names) {
    if (!std::ranges::contains(columns, name, &StoredColumn::name)) continue;
    const std::string search = fmt::format(
        "SELECT FROM {0} AS live, (SELECT {2} FROM {1} LIMIT 1) AS one "
        "WHERE live.{2}::text IS DISTINCT FROM one.{2}::text LIMIT 1",
        live_, table, quote_name(name));
    if (TRY(connection_->execute(search, {}, stop_)).size() == 0) continue;
    return fail(fmt::format("a rebuild of {} would lose values in the column {} that are not the "
                            "SQL's constant",
                            live_, quote_name(name)),
                "if you have edited them, copy them to a table of your own; then use --allow-loss");
  }
  return {};
}

Result<> ShadowTable::create() const {
  TRY(postgres::check_can_create(*connection_, request_->table.name, stop_));
  std::string creation = fmt::format("CREATE TABLE {} ({})", shadow_, fmt::join(columns_, ", "));
  if (request_->table.key.empty() || request_->aggregate)
    creation += fmt::format("; ALTER TABLE {} REPLICA IDENTITY FULL", shadow_);
  TRY(take({{"the columns", creation}}));
  TRY(take(TRY(steps(queries::kRevokeSteps))));
  TRY(take(TRY(steps(queries::kStorageSteps))));
  return take(constraints_);
}

Result<> ShadowTable::follow_indexes() const {
  TRY(take(TRY(steps(queries::kSpareIndexSteps))));
  const Reply missing = TRY(ask(queries::kMissingIndexSteps));
  for (int row = 0; row < missing.size(); ++row) {
    if (!former_key_.empty() && missing.text(row, 2) == stored_key(former_key_)) continue;
    TRY(take({{std::string(missing.text(row, 0)), std::string(missing.text(row, 1))}}));
  }
  return {};
}

Result<> ShadowTable::lock() const {
  TRY(connection_->execute(fmt::format("LOCK {}, {} IN EXCLUSIVE MODE", live_, shadow_), {},
                           stop_));
  return {};
}

Result<> ShadowTable::exchange() const {
  const TableName& name = request_->table.name;
  const TableName former{name.schema, fmt::format("{}replaced", postgres::kOwnTablePrefix)};
  TRY(take(TRY(steps(queries::kRevokeSteps))));
  const std::vector<Step> finishing = TRY(steps(queries::kFinishingSteps));
  const std::vector<Step> views = TRY(steps(queries::kViewSteps));
  // A reader locks a view before its tables, so the other order could deadlock.
  TRY(take(views));
  TRY(connection_->execute(
      fmt::format("ALTER TABLE {} RENAME TO {}; ALTER TABLE {} RENAME TO {}", live_,
                  quote_name(former.table), shadow_, quote_name(name.table)),
      {}, stop_));
  TRY(take(views));
  TRY(take({{"what depends on it", "DROP TABLE " + former.quoted()}}));
  TRY(take(finishing));
  const TableName registry{name.schema, fmt::format("{}tables", postgres::kOwnTablePrefix)};
  if (!TRY(postgres::exists(*connection_, registry, stop_))) return {};
  TRY(connection_->execute(
      fmt::format("UPDATE {} SET table_oid = $1::regclass WHERE table_oid = $2::oid",
                  registry.quoted()),
      {live_, oid_}, stop_));
  return {};
}

Result<Reply> ShadowTable::ask(std::string_view sql) const {
  return connection_->execute(
      fmt::format(fmt::runtime(sql), fmt::arg("old", fmt::format("{}::oid", oid_)),
                  fmt::arg("live", quote_literal(live_) + "::text"),
                  fmt::arg("shadow", quote_literal(shadow_) + "::text")),
      {}, stop_);
}

Result<std::vector<ShadowTable::Step>> ShadowTable::steps(std::string_view sql) const {
  const Reply rows = TRY(ask(sql));
  std::vector<Step> found;
  found.reserve(rows.size());
  for (int row = 0; row < rows.size(); ++row)
    found.push_back({std::string(rows.text(row, 0)), std::string(rows.text(row, 1))});
  return found;
}

Result<> ShadowTable::take(const std::vector<Step>& steps) const {
  for (const auto& [subject, statement] : steps) {
    auto taken = connection_->execute(statement, {}, stop_);
    if (taken) continue;
    Error error = std::move(taken).error();
    if (error.retry != Retry::kNever) return std::unexpected(std::move(error));
    return fail(
        fmt::format("a rebuild of {} cannot carry over {}: {}", live_, subject, error.message),
        error.code == postgres::kLacksRights
            ? "make the sink's role a member of the role that owns it"
            : "keep the columns that it needs, with their types; or remove it first, and "
              "add it again afterwards");
  }
  return {};
}

}  // namespace penstock::sinks::pg
