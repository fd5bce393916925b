#include "sinks/postgres/aggregate/setup.h"

#include <algorithm>
#include <set>
#include <utility>

#include <arrow/type.h>
#include <fmt/format.h>
#include <re2/re2.h>

#include "connector/routing.h"
#include "postgres/type_oids.h"
#include "sinks/postgres/aggregate/layout.h"
#include "sql/types.h"

namespace penstock::sinks::pg::aggregate {
namespace {

namespace oid = postgres::oid;
using Types = std::initializer_list<postgres::TypeOid>;

constexpr std::int64_t kOldestServer = 150'000;  // For NULLS NOT DISTINCT.
constexpr Types kExactNumbers{oid::kInt2, oid::kInt4, oid::kInt8, oid::kNumeric};
constexpr Types kReals{oid::kFloat4, oid::kFloat8};
constexpr Types kTexts{oid::kText, oid::kVarchar};
constexpr Types kDays{oid::kDate, oid::kTimestamp, oid::kTimestampTz};

bool is_among(postgres::TypeOid type, Types types) { return std::ranges::contains(types, type); }

bool keeps_order(const Table::Column& column) {
  const postgres::TypeOid from = column.type.oid;
  const postgres::TypeOid to = column.stored.base_type;
  const auto is_number = [](auto type) {
    return is_among(type, kExactNumbers) || is_among(type, kReals);
  };
  return from == to || (is_number(from) && is_number(to)) ||
         (is_among(from, kTexts) && is_among(to, kTexts)) ||
         (is_among(from, kDays) && is_among(to, kDays));
}

bool rounds(const Table::Column& column) {
  return column.limit.kind != Limit::Kind::kNone && column.limit.size != Limit::kAnyPlaces;
}

// What the positions in the table say of its totals.
struct Stored {
  bool has_totals = false;
  std::int64_t version = kFormatVersion;
  std::string suffix;
  int keeps = 0;
  int merges_groups = 0;
  std::string definition;
};

Result<Stored> read_stored(Connection& connection, const Destination& to, bool starts_over,
                           std::stop_token stop) {
  Stored stored;
  if (!TRY(postgres::exists(connection, to.positions.table(), stop))) return stored;
  const Reply rows = TRY(to.positions.execute(connection, R"(
      SELECT conflict_rule, wrote_rows AND target_oid = $4::oid AND NOT ($5::boolean AND {mine})
      FROM {table} WHERE target = $3 OR target_oid = $4::oid ORDER BY 2 DESC, updated_at DESC)",
                                              {to.storage.oid, std::int64_t{starts_over}}, stop));
  static const RE2 rule(R"((?s)aggregate (\d+) ([0-9a-f]+) (\d) (\d) (.*))");
  for (int row = 0; row < rows.size(); ++row) {
    stored.has_totals |= rows.boolean(row, 1) && !to.storage.was_truncated;
    if (RE2::FullMatch(rows.text(row, 0), rule, &stored.version, &stored.suffix, &stored.keeps,
                       &stored.merges_groups, &stored.definition)) {
      break;
    }
  }
  return stored;
}

Result<bool> finds_null_groups(Connection& connection, const Table& table, std::stop_token stop) {
  const std::vector<std::string_view> key(table.key.begin(), table.key.end());
  const Reply found =
      TRY(connection.execute(R"(
      SELECT FROM pg_catalog.pg_index, LATERAL (
        SELECT array_agg(attname::text) AS names FROM pg_catalog.pg_attribute
        WHERE attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1])) AS columns
      WHERE indrelid = $1 AND indnullsnotdistinct AND indpred IS NULL AND indexprs IS NULL
        AND names @> $2 AND names <@ $2)",
                             {table.oid, postgres::ArrayParameter::of_texts(key)}, stop));
  return found.size() > 0;
}

void fit_to_types(Spec& spec, const Table& table) {
  for (Output& measure : spec.measures) {
    const Table::Column* column = table.find(measure.name);
    if (column == nullptr) continue;
    measure.keeps_order = !measure.is_extreme() || keeps_order(*column);
    // Rounding each addend would let the total drift.
    if (measure.adds() && (!is_among(column->stored.base_type, kExactNumbers) || rounds(*column)))
      spec.keeps = std::max(spec.keeps, Keeps::kTotals);
  }
  spec.merges_groups =
      table.merges_keys() || std::ranges::any_of(table.key_columns(), [](const auto& column) {
        return rounds(column) || sql::is_floating(column.input_type) ||
               arrow::is_nested(column.input_type->id()) ||
               column.input_type->id() == arrow::Type::TIMESTAMP;
      });
}

std::string why_totals_differ(const Spec& spec, const Stored& stored) {
  if (stored.definition != spec.definition())
    return "under another 'group_by' or 'aggregate', or from rows of another kind";
  if (std::cmp_greater_equal(stored.keeps, std::to_underlying(spec.keeps))) return {};
  return spec.keeps == Keeps::kRows ? "without keeping the rows, which history may now correct"
                                    : "in a column that did not round them";
}

// One sink's totals cannot be told from another's.
Result<> refuse_other_sinks(Connection& connection, const Destination& to, std::stop_token stop) {
  constexpr std::string_view kOthers =
      "target_oid = $4::oid AND (pipeline, sink) <> ($1, $2) AND $3 <> ''";
  const Reply others = TRY(to.positions.execute(
      connection,
      fmt::format("SELECT pipeline, sink FROM {{table}} WHERE {} AND (checkpoint <> '{{{{}}}}' OR "
                  "(copy_id = $5 AND NOT definitions ? '(emptied)'))",
                  kOthers),
      {to.storage.oid, to.positions.copy_id()}, stop));
  if (others.size() > 0) {
    return fail(
        fmt::format("sink '{}' of pipeline '{}' writes {} too, and totals can have only one "
                    "sink",
                    others.text(0, 1), others.text(0, 0), to.table.name.quoted()),
        fmt::format("give one sink the rows of both, with UNION ALL; if the other has ended, "
                    "run DROP TABLE {};",
                    to.table.name.quoted()));
  }
  TRY(to.positions.execute(connection, fmt::format("DELETE FROM {{table}} WHERE {}", kOthers),
                           {to.storage.oid}, stop));
  return {};
}

Result<> create_own_tables(Connection& connection, const Layout& layout, std::stop_token stop) {
  const bool keeps_rows = layout.spec().keeps == Keeps::kRows;
  const std::string totals = layout.totals().quoted();
  const std::string partials = layout.partials().quoted();
  const auto columns = [&](const std::vector<Layout::Field>& values) {
    constexpr std::string_view kColumn = "{0} {type}{collate}";
    return Layout::list(layout.keys(), kColumn) + ", " + Layout::list(values, kColumn);
  };
  TRY(connection.execute(fmt::format("DROP TABLE IF EXISTS {}, {}", totals, partials), {}, stop));
  TRY(postgres::ensure_table(connection, layout.totals(),
                             columns(keeps_rows ? layout.sums() : layout.values()), "totals",
                             stop));
  TRY(postgres::ensure_table(
      connection, layout.partials(),
      fmt::format(R"(sink_id bigint NOT NULL, route bigint NOT NULL, unit bigint NOT NULL,
                     unit_index bigint NOT NULL, source text COLLATE "C" NOT NULL, {}{})",
                  columns(layout.values()),
                  keeps_rows ? R"(, row_key text COLLATE "C", ended_unit bigint)" : ""),
      "partials", stop));

  const std::string groups = layout.group_index();
  std::set<std::string> indexes{"(sink_id, source, unit, unit_index)"};
  if (!keeps_rows) indexes.insert(fmt::format("({})", groups));
  if (!layout.spec().row_key.empty())
    indexes.insert({"(row_key)", "(ended_unit) WHERE ended_unit IS NOT NULL"});
  for (const Layout::Field& field : layout.shown()) {
    if (keeps_rows && !field.output.adds())
      indexes.insert(fmt::format("({}, {})", groups, field.order()));
  }
  std::string statements = fmt::format("CREATE UNIQUE INDEX ON {} ({});", totals, groups);
  for (const std::string& index : indexes)
    statements += fmt::format("CREATE INDEX ON {} {};", partials, index);
  // Without a replica identity, a publication of all tables would forbid deletes.
  for (const std::string& name : {totals, partials}) {
    statements += fmt::format("ALTER TABLE {0} REPLICA IDENTITY FULL; COMMENT ON TABLE {0} IS {1};",
                              name, quote_literal("Belongs to " + layout.table().name.quoted()));
  }
  TRY(connection.execute(statements, {}, stop));
  return {};
}

// A user may widen the aggregate table's columns.
Result<> follow_types(Connection& connection, const Layout& layout, std::stop_token stop) {
  auto fields = layout.shown();
  std::erase_if(fields, [](const Layout::Field& field) { return field.output.adds(); });
  fields.append_range(layout.keys());
  for (const TableName& name : {layout.totals(), layout.partials()}) {
    const auto own = TRY(postgres::describe(connection, name, stop));
    for (const Layout::Field& field : fields) {
      const StoredColumn* column = own ? own->find(field.name) : nullptr;
      if (column == nullptr ||
          (column->cast_name == field.type && column->collate == field.collate))
        continue;
      TRY(connection.execute(
          fmt::format(
              "ALTER TABLE {} {}", name.quoted(),
              Layout::list({field}, "ALTER COLUMN {0} TYPE {type}{collate} USING {0}::{type}")),
          {}, stop));
    }
  }
  return {};
}

}  // namespace

Result<> check_can_hold(Connection& connection, const Destination& to, const Table& wanted,
                        const postgres::TableDescription* existing, std::stop_token stop) {
  const Reply server = TRY(connection.execute("SHOW server_version_num", {}, stop));
  if (server.integer(0, 0) < kOldestServer)
    return fail("postgres_aggregate needs Postgres 15 or later", "upgrade the server");
  const std::string name = wanted.name.quoted();
  if (existing != nullptr &&
      (!wanted.additions(*existing).empty() || !existing->has_unique_key(wanted.key))) {
    return fail(fmt::format("the table {} lacks a column of 'group_by' or 'aggregate', or a unique "
                            "index on ({})",
                            name, quote_names(wanted.key)),
                fmt::format("to have it made and filled again, run DROP TABLE {}; to keep it, run "
                            "TRUNCATE {}; {}{}",
                            name, name, wanted.additions(*existing),
                            existing->has_unique_key(wanted.key)
                                ? ""
                                : fmt::format(" and make its key UNIQUE NULLS NOT DISTINCT ({})",
                                              quote_names(wanted.key))));
  }
  const Spec& spec = *to.aggregate;
  for (const auto* outputs : {&spec.groups, &spec.measures}) {
    for (const Output& output : *outputs) {
      if (output.name.empty()) continue;
      const std::string type = existing != nullptr ? existing->find(output.name)->type_name
                                                   : wanted.find(output.name)->type.name;
      const bool is_number = outputs == &spec.measures && output.adds();
      std::string value = output.input ? "NULL::" + output.input->type.name : "'1'";
      if (is_number) value = "NULL::numeric";
      auto tried = connection.execute(
          fmt::format("SELECT {}({}::{})", output.is_extreme() ? "max" : "", value, type), {},
          stop);
      if (tried || tried.error().retry != Retry::kNever) {
        TRY(std::move(tried));
        continue;
      }
      tried.error().hint = "give it another type, or convert the value in SQL";
      return std::unexpected(
          std::move(tried).error().during(fmt::format("the column '{}' of {}", output.name, name)));
    }
  }
  return {};
}

Result<Spec> fit_spec(Connection& connection, Spec wanted, const Destination& to, bool starts_over,
                      std::stop_token stop) {
  Spec spec = std::move(wanted);
  const std::string name = to.table.name.quoted();
  const Stored stored = TRY(read_stored(connection, to, starts_over, stop));
  if (stored.version > kFormatVersion)
    return fail(fmt::format("a newer Penstock keeps the totals of {}", name), "upgrade Penstock");
  spec.is_shared = !to.positions.shard().empty();
  spec.suffix = stored.suffix;
  if (spec.suffix.empty()) {
    spec.suffix = fmt::format(
        "{:016x}", connector::route_of_key(fmt::format("{} {}", to.positions.copy_id(), name)));
  }
  if (to.storage.oid == 0) return spec;
  fit_to_types(spec, to.table);
  spec.takes_null_groups = TRY(finds_null_groups(connection, to.table, stop));

  const std::string refill = "to have it filled again, run " + to.storage.emptying;
  if (!stored.has_totals || starts_over) {
    // Another partition's worker may have written since the storage was inspected.
    if (TRY(connection.execute(fmt::format("SELECT FROM {} LIMIT 1", name), {}, stop)).size() > 0) {
      return fail(fmt::format("{} has totals, to which {} would add rows a second time", name,
                              starts_over ? "starting over" : "a sink without a position"),
                  refill);
    }
  }
  if (!stored.has_totals) return spec;
  if (const std::string why = why_totals_differ(spec, stored); !why.empty())
    return fail(fmt::format("the totals in {} were made {}", name, why),
                "rebuild this sink with `penstock rebuild`; or, " + refill);
  spec.keeps = static_cast<Keeps>(stored.keeps);
  spec.merges_groups |= stored.merges_groups != 0;
  const Layout layout(spec, to.table);
  for (const TableName& own : {layout.totals(), layout.partials()}) {
    if (!TRY(postgres::exists(connection, own, stop)))
      return fail(fmt::format("{}, which belongs to {}, is gone", own.quoted(), name), refill);
    TRY(postgres::check_table_privileges(connection, own, {"SELECT", "INSERT", "UPDATE", "DELETE"},
                                         stop));
  }
  return spec;
}

Result<> open_totals(Connection& connection, const Spec& wanted, Destination& to, bool starts_over,
                     std::stop_token stop) {
  TRY(connection.execute(lock_statement(to.table.name), {}, stop));
  to.aggregate = TRY(fit_spec(connection, wanted, to, starts_over, stop));
  TRY(refuse_other_sinks(connection, to, stop));
  const Layout layout(*to.aggregate, to.table);
  return TRY(read_stored(connection, to, starts_over, stop)).has_totals
             ? follow_types(connection, layout, stop)
             : create_own_tables(connection, layout, stop);
}

Result<> rename_sources(Connection& connection, const Destination& to,
                        const std::map<std::string, std::string>& names, std::stop_token stop) {
  const TableName partials = Layout(*to.aggregate, to.table).partials();
  if (!TRY(postgres::exists(connection, partials, stop))) return {};
  for (const auto& [before, now] : names) {
    TRY(connection.execute(
        fmt::format("UPDATE {} SET source = $2 WHERE source = $1", partials.quoted()),
        {before, now}, stop));
  }
  return {};
}

}  // namespace penstock::sinks::pg::aggregate
