#include "sinks/postgres/preview.h"

#include <algorithm>
#include <ranges>

#include <arrow/array/array_base.h>
#include <fmt/format.h>

#include "postgres/catalog.h"
#include "sinks/postgres/aggregate/partials.h"
#include "sinks/postgres/rows/rejection.h"
#include "sinks/postgres/rows/statements.h"
#include "sql/nested/order.h"

namespace penstock::sinks::pg {
namespace {

// Text is ordered byte by byte here, and by its column's collation in Postgres.
Ranks ranks_without_database(const ConflictRule& rule, const Batch& batch) {
  Ranks ranks;
  for (const auto& condition : rule.conditions) {
    const auto column = batch.rows->GetColumnByName(condition.column);
    const auto is_before = [&](std::int64_t left, std::int64_t right) {
      return sql::nested::compare(*column->data(), left, *column->data(), right) < 0;
    };
    std::vector order(std::from_range, std::views::iota(std::int64_t{0}, batch.size()));
    std::ranges::sort(order, is_before);
    for (std::int64_t row = 0; row < batch.size(); ++row) {
      const auto place = std::ranges::lower_bound(order, row, is_before) - order.begin();
      ranks[static_cast<std::size_t>(row)].push_back(column->IsNull(row) ? 0 : place + 1);
    }
  }
  return ranks;
}

}  // namespace

Result<std::shared_ptr<arrow::RecordBatch>> preview_rows(const Table& table, const Batch& rows) {
  const std::vector<Change> changes = changes_of({&rows, 1});
  TRY(check_keys(changes, table.key));
  Batch kept = rows;
  if (!table.key.empty() && rows.size() > 0) {
    const Round round = net_round(changes, group_by_key(changes, table.key), table.rule,
                                  ranks_without_database(table.rule, rows));
    std::vector<std::int32_t> chosen;
    chosen.reserve(round.writes.size());
    for (const std::size_t index : round.writes) chosen.push_back(changes[index].row);
    std::ranges::sort(chosen);
    kept = TRY(rows.take(chosen));
  }
  const std::vector stored(std::from_range,
                           table.columns | std::views::transform(&Table::Column::input_index));
  return to_result(kept.rows->SelectColumns(stored));
}

Result<std::shared_ptr<arrow::RecordBatch>> preview_totals(const aggregate::Spec& spec,
                                                           const Batch& rows) {
  const std::vector<Change> changes = changes_of({&rows, 1});
  if (spec.row_key.empty()) {
    TRY(aggregate::check_are_inserts(changes));
    return aggregate::totals_of(spec, changes);
  }
  TRY(check_keys(changes, spec.row_key));
  // A key keeps the rows that its last row of the source gave, after any delete among them.
  std::vector<std::size_t> counted;
  for (const std::vector<std::size_t>& group : group_by_key(changes, spec.row_key)) {
    for (const std::size_t index : group | std::views::reverse) {
      if (changes[index].deletes || changes[index].position() != changes[group.back()].position())
        break;
      counted.push_back(index);
    }
  }
  std::ranges::sort(counted);
  return aggregate::totals_of(spec, pick(changes, counted));
}

Result<connector::Arrival> look_for_rows(const Request& request, const postgres::Target& target,
                                         const Batch& rows, std::stop_token stop) {
  using enum connector::Arrival;
  constexpr std::string_view kTimedOut = "57014";
  Connection connection(target, {}, request.table.name.quoted());
  const auto existing = TRY(postgres::describe(connection, request.table.name, stop));
  if (!existing) return kMissing;
  Table table = TRY(fit_to_existing(request.table, request.upstream_key, *existing));
  if (table.key.empty()) table.key = request.upstream_key;
  const auto is_stored = [&](const std::string& name) {
    return table.find(name) != nullptr && existing->find(name) != nullptr;
  };
  const std::vector<Change> changes = changes_of({&rows, 1});
  if (table.key.empty() || !std::ranges::all_of(table.key, is_stored) ||
      std::ranges::any_of(changes, &Change::deletes)) {
    return kUnknown;
  }

  const Incoming keys(table.key_columns(), changes);
  const auto lacking = connection.snapshot(stop, [&]() -> Result<Reply> {
    // A table without a key is read whole.
    TRY(connection.execute("SET LOCAL statement_timeout = '10s'", {}, stop));
    return connection.execute(
        fmt::format("SELECT FROM {} WHERE NOT EXISTS (SELECT FROM {} AS stored WHERE {} OFFSET 0)",
                    keys.relation(), table.name.quoted(), same_key(table)),
        keys.parameters(), stop);
  });
  if (lacking) return lacking->size() == 0 ? kStored : kMissing;
  // The role may only write, or a key does not fit its column.
  if (lacking.error().retry == Retry::kNever || lacking.error().code == kTimedOut) return kUnknown;
  return std::unexpected(lacking.error());
}

}  // namespace penstock::sinks::pg
