#include "sinks/postgres/rows/table.h"

#include <algorithm>

#include <arrow/type.h>
#include <fmt/ranges.h>

#include "base/batch.h"

namespace penstock::sinks::pg {

namespace {

// Whether values that differ stay so in the column, given that it rejects those that it would
// round.
bool keeps_apart(const Table::Column& column) {
  using Types = std::initializer_list<postgres::TypeOid>;
  const Types texts{25, 1043};                       // text, varchar
  const Types exact_numbers{20, 21, 23, 790, 1700};  // int8, int2, int4, money, numeric
  const Types timestamps{1114, 1184};
  const postgres::TypeOid from = column.type.oid;
  const postgres::TypeOid to = column.stored.base_type;
  const auto are_both = [&](Types types) {
    return std::ranges::contains(types, from) && std::ranges::contains(types, to);
  };
  return column.stored.deterministic && (from == to || std::ranges::contains(texts, to) ||
                                         are_both(exact_numbers) || are_both(timestamps));
}

// How to give the table a unique index for the key. It has to include the partitioning columns.
std::string way_to_index(const Table& wanted, const postgres::TableDescription& existing) {
  if (std::ranges::contains(existing.partitioned_by, "")) {
    return "partition it by columns, since a table that is partitioned by an expression can have "
           "no unique index; or take 'primary_key' out";
  }
  std::vector<std::string> key = wanted.key;
  for (const std::string& column : existing.partitioned_by) {
    if (!std::ranges::contains(key, column)) key.push_back(column);
  }
  std::string index =
      fmt::format("CREATE UNIQUE INDEX ON {} ({});", wanted.name.quoted(), quote_names(key));
  if (key == wanted.key) return index;
  const bool has_all = std::ranges::all_of(key, [&](const auto& one) { return wanted.find(one); });
  return fmt::format(
      "a unique index must include the columns by which the table is partitioned, so {}set "
      "'primary_key: {}'{}",
      has_all ? "" : "select them in SQL and ", fmt::join(key, ", "),
      existing.has_unique_key(key) ? "" : ", and run " + index);
}

}  // namespace

std::vector<Table::Column> Table::columns_of(const arrow::Schema& schema) {
  std::vector<Column> columns;
  for (int i = 0; i < schema.num_fields(); ++i) {
    const arrow::Field& field = *schema.field(i);
    if (field.name() == kOperationColumn) continue;
    columns.push_back({field.name(), i, field.type(), postgres::ColumnType::of(*field.type())});
  }
  return columns;
}

const Table::Column* Table::find(std::string_view column) const {
  const auto found = std::ranges::find(columns, column, &Column::name);
  return found == columns.end() ? nullptr : &*found;
}

std::vector<Table::Column> Table::key_columns() const {
  auto kept = columns;
  std::erase_if(kept, [&](const Column& one) { return !std::ranges::contains(key, one.name); });
  return kept;
}

std::vector<Table::Column> Table::other_columns() const {
  auto kept = columns;
  std::erase_if(kept, [&](const Column& one) { return std::ranges::contains(key, one.name); });
  return kept;
}

std::vector<Table::Column> Table::overwritten_columns() const {
  auto kept = other_columns();
  std::erase_if(kept, [&](const Column& one) {
    return revised_columns && !std::ranges::contains(*revised_columns, one.name);
  });
  return kept;
}

Table Table::for_revisions(const connector::Revision::Columns& revised) const {
  Table table = *this;
  table.revised_columns = revised.changing;
  table.rule = revised.key_is_shared ? rule.for_revisions() : ConflictRule();
  if (table.overwritten_columns().empty()) table.rule = {.updates = false};
  return table;
}

bool Table::merges_keys() const { return !std::ranges::all_of(key_columns(), keeps_apart); }

std::string Table::definition() const {
  const std::string typed = each(columns, [&](const Column& column) {
    // Under a language's collation, keeping the key's index costs several times as much.
    const bool bytewise = column.type.is_text() && std::ranges::contains(key, column.name);
    return fmt::format("{} {}{}", quote_name(column.name), column.type.name,
                       bytewise ? R"( COLLATE "C")" : "");
  });
  return key.empty() ? typed : fmt::format("{}, PRIMARY KEY ({})", typed, quote_names(key));
}

std::string Table::additions(const postgres::TableDescription& existing) const {
  auto missing = columns;
  std::erase_if(missing, [&](const Column& one) { return existing.find(one.name) != nullptr; });
  if (missing.empty()) return {};
  return fmt::format("ALTER TABLE {} {};", name.quoted(), each(missing, [](const Column& column) {
                       return fmt::format("ADD COLUMN {} {}", quote_name(column.name),
                                          column.type.name);
                     }));
}

std::string Table::retyping(const Column& column, std::string_view type) const {
  return fmt::format("ALTER TABLE {} ALTER COLUMN {} TYPE {}", name.quoted(),
                     quote_name(column.name), type);
}

std::unexpected<Error> Table::never_holds(const Column& column) const {
  const std::string& type = column.type.name;
  const std::string old = quote_name(column.name);
  return fail(fmt::format("the column '{}' of {} is {}, which cannot hold values of {}",
                          column.name, name.quoted(), column.stored.type_name, type),
              fmt::format("convert the value in SQL, or run {} USING {};", retyping(column, type),
                          type == "JSONB" ? fmt::format("to_jsonb({})", old)
                                          : fmt::format("{}::text::{}", old, type)));
}

Result<Table> fit_to_existing(Table wanted, const std::vector<std::string>& upstream_key,
                              const postgres::TableDescription& existing) {
  const std::string table = wanted.name.quoted();
  std::vector<std::string> missing;
  for (auto& column : wanted.columns) {
    if (const auto* found = existing.find(column.name)) {
      column.stored = *found;
      wanted.same_types &= column.type.can_copy_into(found->type);
    } else {
      missing.push_back(column.name);
    }
  }

  std::vector<std::string> faults;
  std::vector<std::string> fixes;
  if (!missing.empty()) {
    faults.push_back(
        fmt::format("lacks the column{} {}", missing.size() > 1 ? "s" : "", quote_names(missing)));
    fixes.push_back(wanted.additions(existing));
  }
  if (wanted.key.empty()) {
    if (existing.has_unique_key(upstream_key)) wanted.key = upstream_key;
  } else if (!existing.has_unique_key(wanted.key)) {
    faults.push_back(fmt::format("has no unique index on ({}), which 'primary_key' needs",
                                 quote_names(wanted.key)));
    fixes.push_back(way_to_index(wanted, existing));
  }
  if (!faults.empty()) {
    return fail(fmt::format("the table {} {}", table, fmt::join(faults, ", and ")),
                fmt::to_string(fmt::join(fixes, " ")));
  }

  wanted.oid = existing.oid;
  wanted.accepts_copy = existing.accepts_copy;
  wanted.key_is_pending = existing.key_is_pending;
  wanted.can_undo = existing.is_table;
  wanted.partitioned_by = existing.partitioned_by;
  if (wanted.key.empty() || wanted.other_columns().empty()) wanted.rule = {.updates = false};
  return wanted;
}

}  // namespace penstock::sinks::pg
