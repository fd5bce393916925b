#include "engine/execute/lost_changes.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include <arrow/array/util.h>
#include <arrow/scalar.h>
#include <fmt/format.h>

#include "connector/operation.h"
#include "engine/write/batcher.h"

namespace penstock::engine {
namespace {

Result<Batch> as_deletes(const LostChanges& lost, Batch changes) {
  arrow::ArrayVector columns;
  for (const auto& field : lost.schema->fields()) {
    if (const auto key = lost.key.find(field->name()); key != lost.key.end()) {
      columns.push_back(changes.rows->GetColumnByName(key->second));
    } else if (field->name() == kOperationColumn) {
      columns.push_back(TRY(arrow::MakeArrayFromScalar(arrow::StringScalar("d"), changes.size())));
    } else {
      columns.push_back(TRY(arrow::MakeArrayOfNull(field->type(), changes.size())));
    }
  }
  changes.rows = arrow::RecordBatch::Make(lost.schema, changes.size(), std::move(columns));
  return changes;
}

}  // namespace

Result<Batch> with_lost_changes(const LostChanges& lost, const Batch& source,
                                std::optional<Batch> rows) {
  const bool has_key = std::ranges::all_of(lost.key, [&](const auto& column) {
    const auto field = source.rows->schema()->GetFieldByName(column.second);
    return field && field->type()->Equals(lost.schema->GetFieldByName(column.first)->type());
  });
  const OperationReader operations(*source.rows);
  std::vector<std::int32_t> dropped;
  for (std::int32_t row = 0; row < source.size(); ++row) {
    if (!lost.operations.contains(operations.at(row))) continue;
    const Position at = source.positions[row];
    if (!has_key) {
      return fail(
          fmt::format("the row at {}:{} of '{}' updates or deletes another, but the SQL both "
                      "filters rows and computes their key, so it could leave the old one "
                      "in the totals",
                      at.unit, at.index, source.stream),
          "make 'primary_key' of the source's own columns, and truncate the table; the rows "
          "of a UNION ALL may share a key");
    }
    if (!rows || !std::ranges::binary_search(rows->positions, at)) dropped.push_back(row);
  }
  if (dropped.empty()) return std::move(rows).value_or(Batch{source.stream});
  Batch all = TRY(as_deletes(lost, TRY(source.take(dropped))));
  if (!rows || rows->size() == 0) return all;
  all = TRY(joined({std::move(all), *std::move(rows)}));
  std::vector<std::int32_t> order(all.size());
  std::ranges::iota(order, 0);
  std::ranges::stable_sort(order, {}, [&](std::int32_t row) { return all.positions[row]; });
  return all.take(order);
}

}  // namespace penstock::engine
