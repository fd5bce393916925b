#include "sinks/postgres/undo/undoing.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "sinks/postgres/undo/image.h"

namespace penstock::sinks::pg {

Result<Undoing> Undoing::begin(Connection& connection, const Table& table, std::stop_token stop) {
  auto all = TRY(postgres::describe_columns(connection, table.oid, stop));
  auto writable = all;
  std::erase_if(writable, [](const StoredColumn& column) { return column.generated; });
  TableTraits traits = TRY(traits_of(connection, table, stop));
  return Undoing{connection, table, stop, std::move(all), std::move(writable), std::move(traits)};
}

Result<Reply> Undoing::execute(const std::string& sql, const Incoming& rows) const {
  return connection.execute(sql, rows.parameters(), stop);
}

Result<> Undoing::for_each_shape(const ImageSet& images, const ShapeVisitor& visit) const {
  const std::string shape = shape_of("image", columns);
  const Reply shapes =
      TRY(execute(fmt::format("SELECT DISTINCT {} FROM {}", shape, images.relation), images.rows));
  for (int i = 0; i < shapes.size(); ++i) {
    const std::string_view one = shapes.text(i, 0);
    const std::string filter = shapes.size() > 1 ? fmt::format("{} = '{}'", shape, one) : "true";
    TRY(visit({fmt::format("(SELECT * FROM {} WHERE {}) AS incoming", images.relation, filter),
               images.rows},
              columns_in(one, columns)));
  }
  return {};
}

Result<std::string> Undoing::bounds_of(const ImageSet& images) const {
  std::string bounds = "true";
  for (const StoredColumn& column : columns) {
    if (!std::ranges::contains(table.partitioned_by, column.name)) continue;
    // Not every type that has an order has min and max.
    const Reply ends =
        TRY(execute(fmt::format(R"(
        SELECT (array_agg(v::text ORDER BY v))[1], (array_agg(v::text ORDER BY v DESC))[1]
        FROM (SELECT {}{} AS v FROM {}) AS each HAVING bool_and(v IS NOT NULL))",
                                value_in("image", column), column.collate, images.relation),
                    images.rows));
    if (ends.size() == 0) continue;
    bounds += fmt::format(" AND stored.{0} BETWEEN {1}::{3} AND {2}::{3}", quote_name(column.name),
                          quote_literal(ends.text(0, 0)), quote_literal(ends.text(0, 1)),
                          column.cast_name);
  }
  return bounds;
}

Result<> Undoing::check_deleted(const Reply& counts) {
  if (counts.integer(0, 1) >= counts.integer(0, 0)) return {};
  return fail_for_now(
      fmt::format("{} orphaned rows were not deleted", counts.integer(0, 0) - counts.integer(0, 1)),
      "if this repeats, change the trigger, rule or security policy that keeps them");
}

}  // namespace penstock::sinks::pg
