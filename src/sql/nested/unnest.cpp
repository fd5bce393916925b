#include "sql/nested/unnest.h"

#include <algorithm>
#include <utility>

#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include "sql/nested/functions.h"
#include "sql/nested/lists.h"

namespace penstock::sql::nested {

Result<Batch> unnest_rows(const Invocation& call, const std::vector<bool>& wanted) {
  const std::vector<ListReader> lists(call.arguments.begin(), call.arguments.end());
  std::vector<std::size_t> ends;  // Of each input row's output rows.
  for (std::int64_t row = 0; row < call.size(); ++row) {
    std::size_t longest = 0;
    for (const ListReader& list : lists) longest = std::max<std::size_t>(longest, list[row].size());
    ends.push_back((ends.empty() ? 0 : ends.back()) + longest);
    if (std::cmp_greater(ends.back(), kMaxElements)) {
      return call.fail_at(
          row, {fmt::format("unnest would make more than {} rows from one batch", kMaxElements),
                "filter the rows first, or shorten the lists with array_slice"});
    }
  }

  Batch output{call.stream()};
  Slots slots;
  for (std::int64_t row = 0; row < call.size(); ++row) {
    slots.resize(ends[row], call.selection[row]);
    output.positions.resize(ends[row], call.position(row));
  }
  arrow::ArrayVector columns;
  for (int i = 0; i < call.batch.rows->num_columns(); ++i) {
    columns.push_back(wanted[i] ? TRY(gather(call.batch.rows->column(i), slots))
                                : std::make_shared<arrow::NullArray>(output.size()));
  }
  for (std::size_t i = 0; i < lists.size(); ++i) {
    slots.clear();
    for (std::int64_t row = 0; row < call.size(); ++row) {
      append_slots(slots, lists[i][row]);
      slots.resize(ends[row], kNullSlot);
    }
    columns.push_back(TRY(gather(elements_of(call.arguments[i]), slots)));
  }
  arrow::FieldVector fields;
  for (const ArrayPtr& column : columns) fields.push_back(arrow::field("", column->type()));
  output.rows =
      arrow::RecordBatch::Make(arrow::schema(std::move(fields)), output.size(), std::move(columns));
  return output;
}

// The select list takes out the calls that it can run, so any that gets here is misplaced.
void add_unnest(FunctionRegistry& registry) {
  registry.add({.name = "unnest",
                .signature = "unnest(list)",
                .description = "In the select list, a row for each element, and none for an empty "
                               "or NULL list. Several run side by side, padded with NULL.",
                .example = {"unnest([7])", "7"},
                .bind = [](Call& call) -> std::optional<Binding> {
                  if (!call.expect_count(1, 1)) return std::nullopt;
                  return call.error(
                      call.span(),
                      "unnest is supported only in the select list, and not within another unnest",
                      "unnest in a subquery, and use its column here");
                }});
}

}  // namespace penstock::sql::nested
