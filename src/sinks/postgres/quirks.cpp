#include "sinks/postgres/quirks.h"

#include <string_view>
#include <vector>

namespace penstock::sinks::pg {

Result<Quirks> quirks_of(postgres::Connection& connection, const Table& table,
                         std::stop_token stop) {
  const auto keys = table.key_columns();
  std::vector<std::string_view> names;
  std::vector<std::string_view> types;
  for (const Table::Column& column : keys) {
    names.emplace_back(column.name);
    types.emplace_back(column.type.name);
  }
  // In tgtype, 3 is BEFORE and FOR EACH ROW, and 20 is INSERT and UPDATE. A key column is trusted
  // only in the type that Penstock would have given it.
  const postgres::Reply found =
      TRY(connection.execute(R"(
      WITH part (oid) AS (SELECT $1::oid UNION SELECT relid FROM pg_partition_tree($1::oid))
      SELECT EXISTS (SELECT FROM pg_catalog.pg_trigger JOIN part ON tgrelid = part.oid
                     WHERE tgtype & 3 = 3 AND tgtype & 20 <> 0),
             EXISTS (SELECT FROM unnest($2, $3) AS wanted (name, type)
                     JOIN pg_catalog.pg_attribute ON attrelid = $1::oid AND attname = wanted.name
                     LEFT JOIN pg_catalog.pg_collation c ON c.oid = attcollation
                     WHERE NOT collisdeterministic OR wanted.type <> replace(upper(
                         format_type(atttypid, atttypmod) COLLATE "C"), ' WITHOUT TIME ZONE', '')),
             EXISTS (SELECT FROM pg_catalog.pg_index JOIN part ON indrelid = part.oid
                     WHERE indisunique OR indisexclusion GROUP BY indrelid HAVING count(*) > 1))",
                             {table.oid, postgres::ArrayParameter::of_texts(names),
                              postgres::ArrayParameter::of_texts(types)},
                             stop));
  return Quirks{found.boolean(0, 0), found.boolean(0, 1), found.boolean(0, 2)};
}

}  // namespace penstock::sinks::pg
