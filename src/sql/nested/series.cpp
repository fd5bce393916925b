// Lists of evenly spaced integers.

#include <algorithm>
#include <utility>
#include <vector>

#include <arrow/type.h>

#include "sql/nested/functions.h"
#include "sql/nested/lists.h"

namespace penstock::sql::nested {
namespace {

enum class End : std::uint8_t { kLeftOut, kIncluded };

// Unsigned arithmetic holds the distance between any two BIGINTs.
std::uint64_t count_values(std::int64_t start, std::int64_t stop, std::int64_t step, End end) {
  if (start == stop) return end == End::kIncluded ? 1 : 0;
  if ((start < stop) != (step > 0)) return 0;
  const std::uint64_t distance = static_cast<std::uint64_t>(std::max(start, stop)) -
                                 static_cast<std::uint64_t>(std::min(start, stop));
  const auto bits = static_cast<std::uint64_t>(step);
  const std::uint64_t steps =
      (distance - (end == End::kIncluded ? 0 : 1)) / (step > 0 ? bits : -bits);
  return std::min<std::uint64_t>(steps, kMaxElements) + 1;
}

Result<Vector> series(const Invocation& call, End end) {
  const std::vector<Reader<std::int64_t>> numbers(call.arguments.begin(), call.arguments.end());
  ListLayout layout(call);
  std::vector<std::int64_t> values;
  for (std::int64_t row = 0; row < call.size(); ++row) {
    if (std::ranges::any_of(numbers,
                            [&](const RawReader& number) { return number.is_null(row); })) {
      layout.add_null();
      continue;
    }
    const std::int64_t start = numbers.size() > 1 ? numbers[0][row] : 0;
    const std::int64_t stop = numbers[numbers.size() > 1 ? 1 : 0][row];
    const std::int64_t step = numbers.size() > 2 ? numbers[2][row] : 1;
    if (step == 0) return call.fail_at(row, {"the step must not be 0"});
    const std::uint64_t count = count_values(start, stop, step, end);
    TRY(layout.add(count));
    for (std::uint64_t i = 0; i < count; ++i)
      values.push_back(i == 0 ? start : values.back() + step);
  }
  return layout.finish(call.type, bigint_array(std::move(values)));
}

BindFunction series_function(End end, std::size_t optional) {
  return [=](Call& call) -> std::optional<Binding> {
    const Type& bigint = arrow::int64();
    if (!call.expect({bigint, bigint, bigint}, optional)) return std::nullopt;
    return Binding{arrow::list(bigint), [end](const Invocation& run) { return series(run, end); }};
  };
}

}  // namespace

void add_series(FunctionRegistry& registry) {
  registry.add({.name = "range",
                .signature = "range([start, ]stop[, step])",
                .description = "The integers from start, or 0, up to but not including stop.",
                .example = {"range(1, 7, 3)", "[1,4]"},
                .bind = series_function(End::kLeftOut, 2)});
  registry.add({.name = "generate_series",
                .signature = "generate_series([start, ]stop[, step])",
                .description = "The integers from start, or 0, up to and including stop.",
                .example = {"generate_series(1, 7, 3)", "[1,4,7]"},
                .bind = series_function(End::kIncluded, 2)});
  registry.add({.name = "_gs_generate_series",
                .signature = "_gs_generate_series(start, stop[, step])",
                .description = "The same as generate_series, but start is required.",
                .example = {"_gs_generate_series(3, 1, -1)", "[3,2,1]"},
                .bind = series_function(End::kIncluded, 1)});
}

}  // namespace penstock::sql::nested
