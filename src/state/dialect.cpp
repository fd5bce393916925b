#include "state/dialect.h"

#include <algorithm>
#include <charconv>

#include <fmt/format.h>
#include <re2/re2.h>

#include "base/text/hex.h"

namespace penstock::state {
namespace {

void append_literal(std::string& out, const Database::Value& value) {
  const Database::Row row{{&value, 1}};
  if (row.is_null(0)) {
    out += "NULL";
  } else if (std::holds_alternative<std::int64_t>(value)) {
    fmt::format_to(std::back_inserter(out), "({})", row.integer(0));
  } else {
    append_hex(out += R"(E'\\x)", bytes_of(row.text(0)));
    out += "'::bytea";
  }
}

std::string with_postgres_types(std::string definition) {
  // SQLite numbers every table's rows. It is also the key that logical replication asks for.
  if (definition.starts_with("CREATE TABLE") && !definition.contains("PRIMARY KEY")) {
    definition.insert(definition.rfind(')'),
                      ", rowid bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY");
  }
  RE2::GlobalReplace(&definition, R"(\bINTEGER\b)", "bigint");
  // Postgres cannot index a long value, and no store relies on the constraint.
  RE2::GlobalReplace(&definition, R"(\b(TEXT|BLOB)( UNIQUE)?\b)", "bytea");
  RE2::Replace(&definition, "WITHOUT ROWID", "");
  return definition;
}

}  // namespace

void append_in_postgres(std::string& out, std::string_view sql, Database::Values parameters,
                        std::string_view prefix) {
  std::string changed;
  if (sql.starts_with("CREATE") || sql.starts_with("ALTER")) {
    sql = changed = with_postgres_types(std::string(sql));
  } else if (sql.contains("INDEXED BY")) {
    RE2::Replace(&(changed = sql), R"(INDEXED BY @\w+)", "");
    sql = changed;
  }
  std::size_t highest = 0;
  for (std::size_t mark = 0; (mark = sql.find_first_of("@?")) != std::string_view::npos;) {
    out += sql.substr(0, mark);
    const bool is_name = sql[mark] == '@';
    sql.remove_prefix(mark + 1);
    if (is_name) {
      out += prefix;
      continue;
    }
    std::size_t number = highest + 1;
    sql.remove_prefix(std::from_chars(sql.begin(), sql.end(), number).ptr - sql.begin());
    highest = std::max(highest, number);
    append_literal(out, parameters[number - 1]);
  }
  out += sql;
}

std::string with_marked_names(std::string definition) {
  RE2::GlobalReplace(&definition, R"((^CREATE TABLE|^CREATE INDEX|^CREATE UNIQUE INDEX| ON) )",
                     R"(\1 @)");
  return definition;
}

}  // namespace penstock::state
