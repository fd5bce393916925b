#include "lookup/found_keys.h"

#include <utility>

#include <absl/container/flat_hash_set.h>
#include <arrow/array/array_binary.h>

#include "lookup/key_text.h"

namespace penstock::lookup {

FoundKeys::FoundKeys(const Batch& found, bool ignore_case) {
  const auto values = std::static_pointer_cast<arrow::StringArray>(found.rows->column(0));
  absl::flat_hash_set<std::string_view> seen;
  for (std::int64_t row = 0; row < found.size(); ++row) {
    if (values->IsNull(row)) continue;
    std::string_view key = values->GetView(row);
    if (auto normal = normal_form(key, ignore_case)) {
      key = normal_forms_.emplace_back(*std::move(normal));
    }
    if (!seen.insert(key).second) continue;
    keys_.push_back(key);
    found_at_.push_back(found.positions[row]);
    rows_.push_back(static_cast<std::int32_t>(row));
  }
}

Result<> FoundKeys::read_values(const Columns& columns, const Batch& found,
                                sql::EvalContext& context) {
  values_ = TRY(pack_rows(columns, found, rows_, context));
  return {};
}

}  // namespace penstock::lookup
