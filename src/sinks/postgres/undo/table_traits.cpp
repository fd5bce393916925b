#include "sinks/postgres/undo/table_traits.h"

#include <algorithm>
#include <string_view>

#include <fmt/format.h>

namespace penstock::sinks::pg {
namespace {

// Unlike pg_partition_tree, this locks no partition. In tgtype, 3 is BEFORE and FOR EACH ROW.
constexpr std::string_view kParts = R"(
    WITH RECURSIVE part (oid) AS (
        SELECT $1::oid UNION SELECT inhrelid FROM pg_catalog.pg_inherits, part WHERE inhparent = oid),
    active AS (SELECT tgrelid, tgname, tgtype, tgfoid, tgenabled, tgargs, tgtype & 3 = 3 AS is_before,
                      tgqual IS NOT NULL AS has_condition
               FROM pg_catalog.pg_trigger JOIN part ON tgrelid = part.oid
               WHERE NOT tgisinternal AND tgenabled IN ('O', 'A')))";

}  // namespace

bool TableTraits::edits_rows() const { return std::ranges::any_of(before, &Trigger::may_edit); }

Result<TableTraits> traits_of(Connection& connection, const Table& table, std::stop_token stop) {
  // In ev_type, 2 is UPDATE, 3 is INSERT and 4 is DELETE.
  const Reply found = TRY(connection.execute_recurring(fmt::format(R"({}
      SELECT EXISTS (SELECT FROM active),
             EXISTS (SELECT FROM pg_catalog.pg_index JOIN part ON indrelid = part.oid
                     WHERE indisunique OR indisexclusion GROUP BY indrelid HAVING count(*) > 1),
             (SELECT min(rulename) FROM pg_catalog.pg_rewrite
              WHERE ev_class = $1::oid AND ev_enabled IN ('O', 'A') AND ev_type IN ('3', '4')))",
                                                                   kParts),
                                                       {table.oid}, stop));
  TableTraits traits{.has_triggers = found.boolean(0, 0),
                     .second_index = found.boolean(0, 1),
                     .rule = std::string(found.text(0, 2))};
  if (!traits.has_triggers) return traits;
  // One with a WHEN may well let the pipeline delete, so it is not judged for deletes (8).
  const Reply triggers = TRY(connection.execute_recurring(fmt::format(R"({}
      SELECT DISTINCT tgname, CASE WHEN has_condition THEN tgtype & ~8 ELSE tgtype END, lanname, prosrc, split_part(encode(tgargs, 'escape'), E'\\000', 1)
      FROM active JOIN pg_catalog.pg_proc p ON p.oid = tgfoid
      JOIN pg_catalog.pg_language l ON l.oid = prolang WHERE is_before ORDER BY 1)",
                                                                      kParts),
                                                          {table.oid}, stop));
  for (int row = 0; row < triggers.size(); ++row) {
    traits.before.push_back(Trigger::read(
        std::string(triggers.text(row, 0)), triggers.integer(row, 1), triggers.text(row, 2),
        std::string(triggers.text(row, 3)), std::string(triggers.text(row, 4)), table));
  }
  return traits;
}

std::unexpected<Error> cannot_undo(const Table& table, std::string_view reason,
                                   std::string_view remedy) {
  return fail(
      fmt::format("a reorg could not be undone in {}, since {}", table.name.quoted(), reason),
      fmt::format("{}; or write only final rows: give the sink `emit: finalized`", remedy));
}

Result<> check_can_undo(const Table& table, const TableTraits& traits) {
  if (!table.can_undo) {
    return cannot_undo(table, "it is a view or a foreign table", "write to the table itself");
  }
  if (!traits.rule.empty()) {
    return cannot_undo(table,
                       fmt::format("its rule {} rewrites statements", quote_name(traits.rule)),
                       "put an AFTER trigger in the rule's place");
  }
  for (const Trigger& trigger : traits.before) {
    const auto refuse = [&](std::string_view does, std::string_view remedy) {
      return cannot_undo(table, fmt::format("its trigger {} {}", quote_name(trigger.name), does),
                         remedy);
    };
    if (trigger.changes_key) {
      return refuse("changes a row's key", "compute the key in the pipeline's SQL instead");
    }
    if (trigger.diverts_rows) {
      return refuse("sends rows to another table",
                    "use partitions or a sink for each table instead");
    }
    if (trigger.keeps_rows) {
      return refuse("keeps rows from being deleted",
                    "drop it, or have it raise an exception for other roles than the pipeline's");
    }
  }
  return {};
}

Result<TriggerSwitch> switch_for(Connection& connection, const Table& table,
                                 const TableTraits& traits, std::stop_token stop) {
  std::vector<std::string_view> names;
  for (const Trigger& trigger : traits.before) {
    if (trigger.may_edit) names.emplace_back(trigger.name);
  }
  const Reply found =
      TRY(connection.execute(fmt::format(R"({}
      SELECT string_agg(format('ALTER TABLE ONLY %s DISABLE TRIGGER %I;', c.oid::regclass, tgname),
                        '' ORDER BY c.oid),
             string_agg(format('ALTER TABLE ONLY %s ENABLE %s TRIGGER %I;', c.oid::regclass,
                               CASE tgenabled WHEN 'A' THEN 'ALWAYS' END, tgname), '')
      FROM active JOIN pg_catalog.pg_class c ON c.oid = tgrelid
      WHERE is_before AND tgname = ANY ($2) AND relkind = 'r'
      HAVING bool_and(pg_has_role(relowner, 'USAGE')))",
                                         kParts),
                             {table.oid, postgres::ArrayParameter::of_texts(names)}, stop));
  if (found.size() == 0) return TriggerSwitch();
  // A table with pending checks of deferred constraints cannot be altered.
  const auto after_checks = [&](int column) {
    return fmt::format("SET CONSTRAINTS ALL IMMEDIATE; {}", found.text(0, column));
  };
  return TriggerSwitch{after_checks(0), after_checks(1)};
}

}  // namespace penstock::sinks::pg
