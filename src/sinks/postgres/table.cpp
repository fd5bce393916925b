#include "sinks/postgres/table.h"

#include <algorithm>

#include <arrow/type.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/batch.h"

namespace penstock::sinks::pg {
namespace {

using postgres::quote_name;
using postgres::quote_names;

// `pattern` once for each column, with {0} as its quoted name, joined by `separator`.
std::string each_column(const std::vector<Table::Column>& columns, std::string_view pattern,
                        std::string_view separator = ", ") {
  std::vector<std::string> parts;
  parts.reserve(columns.size());
  for (const auto& column : columns) {
    parts.push_back(fmt::format(fmt::runtime(pattern), quote_name(column.name)));
  }
  return fmt::to_string(fmt::join(parts, separator));
}

// The parameters as rows, named `incoming`. `all` gives each column's parameter number.
std::string incoming(const std::vector<Table::Column>& columns,
                     const std::vector<Table::Column>& all) {
  std::vector<std::string> parameters;
  parameters.reserve(columns.size());
  for (const auto& column : columns) {
    const auto index = std::ranges::find(all, column.name, &Table::Column::name) - all.begin();
    parameters.push_back(fmt::format("${}", index + 1));
  }
  return fmt::format("unnest({}) AS incoming ({})", fmt::join(parameters, ", "),
                     each_column(columns, "{0}"));
}

std::string conflict_action(const Table& table) {
  auto others = table.columns;
  std::erase_if(others,
                [&](const auto& other) { return std::ranges::contains(table.key, other.name); });
  if (table.on_conflict == OnConflict::kNothing || others.empty()) return "DO NOTHING";
  // Leaving equal rows alone makes a replay cheap. Not every type that a user may choose has "=".
  const std::string_view comparable = table.same_types ? "" : "::text";
  return fmt::format("DO UPDATE SET {} WHERE ROW({}){} IS DISTINCT FROM ROW({}){}",
                     each_column(others, "{0} = excluded.{0}"), each_column(others, "stored.{0}"),
                     comparable, each_column(others, "excluded.{0}"), comparable);
}

}  // namespace

std::vector<Table::Column> Table::columns_of(const arrow::Schema& schema) {
  std::vector<Column> columns;
  for (int i = 0; i < schema.num_fields(); ++i) {
    const arrow::Field& field = *schema.field(i);
    if (field.name() == kOperationColumn) continue;
    columns.push_back({field.name(), i, postgres::ColumnType::of(*field.type())});
  }
  return columns;
}

std::vector<Table::Column> Table::key_columns() const {
  auto kept = columns;
  std::erase_if(kept, [&](const Column& each) { return !std::ranges::contains(key, each.name); });
  return kept;
}

std::string Table::definition() const {
  std::vector<std::string> parts;
  for (const Column& column : columns) {
    // Under a language's collation, keeping the key's index costs several times as much.
    const bool bytewise = column.type.is_text() && std::ranges::contains(key, column.name);
    parts.push_back(fmt::format("{} {}{}", quote_name(column.name), column.type.name,
                                bytewise ? R"( COLLATE "C")" : ""));
  }
  if (!key.empty()) parts.push_back(fmt::format("PRIMARY KEY ({})", quote_names(key)));
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string Table::copy_statement() const {
  return fmt::format("COPY {} ({}) FROM STDIN (FORMAT binary)", name.quoted(),
                     each_column(columns, "{0}"));
}

std::string Table::insert_statement() const {
  std::string insert = fmt::format("INSERT INTO {} AS stored ({}) SELECT * FROM {}", name.quoted(),
                                   each_column(columns, "{0}"), incoming(columns, columns));
  if (key.empty()) return insert;
  // The SELECT sees the table as it was before the INSERT. LIMIT keeps it on the index.
  const auto keys = key_columns();
  return fmt::format(
      "WITH written AS ({} ON CONFLICT ({}) {}) "
      "SELECT EXISTS (SELECT FROM {}, LATERAL (SELECT FROM {} AS stored WHERE {} LIMIT 1) AS hit)",
      insert, quote_names(key), conflict_action(*this), incoming(keys, columns), name.quoted(),
      each_column(keys, "stored.{0} = incoming.{0}", " AND "));
}

std::string Table::delete_statement() const {
  const auto keys = key_columns();
  return fmt::format("DELETE FROM {} AS stored USING {} WHERE {}", name.quoted(),
                     incoming(keys, keys), each_column(keys, "stored.{0} = incoming.{0}", " AND "));
}

Result<Table> fit_to_existing(Table wanted, const std::vector<std::string>& upstream_key,
                              const postgres::TableDescription& existing) {
  std::vector<std::string> missing;
  std::vector<std::string> additions;
  for (const auto& column : wanted.columns) {
    if (const auto* found = existing.find(column.name)) {
      wanted.same_types &= column.type.can_copy_into(found->type);
      if (column.type.is_rounded_by(found->type)) wanted.rounded.push_back(column.name);
    } else {
      missing.push_back(column.name);
      additions.push_back(
          fmt::format("ADD COLUMN {} {}", quote_name(column.name), column.type.name));
    }
  }
  wanted.accepts_copy = existing.accepts_copy;
  const std::string table = wanted.name.quoted();
  if (!missing.empty()) {
    return fail(fmt::format("the table {} lacks the column{} {}", table,
                            missing.size() > 1 ? "s" : "", quote_names(missing)),
                fmt::format("ALTER TABLE {} {};", table, fmt::join(additions, ", ")));
  }
  if (wanted.key.empty()) {
    if (existing.has_unique_key(upstream_key)) wanted.key = upstream_key;
  } else if (!existing.has_unique_key(wanted.key)) {
    return fail(fmt::format("the table {} has no unique index on ({}), which 'primary_key' needs",
                            table, quote_names(wanted.key)),
                fmt::format("CREATE UNIQUE INDEX ON {} ({});", table, quote_names(wanted.key)));
  }
  return wanted;
}

}  // namespace penstock::sinks::pg
