#include "sinks/postgres/rows/rejection.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include <arrow/array/array_base.h>
#include <fmt/format.h>

#include "postgres/errors.h"

namespace penstock::sinks::pg {

bool is_rejection(const Error& error) {
  constexpr std::array<std::string_view, 6> kStates{
      "21000",  // Two keys that differ here are one key there.
      "22",     // A value does not fit its type.
      "23",     // A constraint.
      "44",     // A view's check option.
      "54000",  // Too large for an index.
      "P0",     // ASSERT or STRICT in a trigger.
  };
  if (error.retry == Retry::kNever && error.kind == Error::Kind::kRaised) return true;
  return std::ranges::any_of(kStates, [&](auto state) { return error.code.starts_with(state); });
}

std::unexpected<Error> reject(std::string message, std::string hint) {
  return std::unexpected(
      Error{.message = std::move(message), .hint = std::move(hint), .code = "23000"});
}

Result<> check_keys(Changes changes, const std::vector<std::string>& key) {
  if (key.empty() && std::ranges::any_of(changes, &Change::deletes)) {
    return reject("_gs_op is 'd', and a sink without a key cannot delete",
                  "give the sink a 'primary_key', or filter such rows out in SQL");
  }
  for (const auto& name : key) {
    const Batch* batch = nullptr;
    std::shared_ptr<arrow::Array> values;
    for (const Change& change : changes) {
      if (std::exchange(batch, change.batch) != change.batch) {
        values = batch->rows->GetColumnByName(name);
      }
      if (values->IsValid(change.row)) continue;
      return reject(fmt::format("the key column '{}' is NULL", name),
                    "filter such rows out in SQL, or give them a value with coalesce");
    }
  }
  return {};
}

}  // namespace penstock::sinks::pg
