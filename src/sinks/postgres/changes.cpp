#include "sinks/postgres/changes.h"

#include <optional>

#include <absl/container/flat_hash_map.h>
#include <arrow/array/array_binary.h>
#include <arrow/array/builder_binary.h>
#include <fmt/format.h>

#include "engine/routing.h"

namespace penstock::sinks::pg {
namespace {

class Operations {
 public:
  explicit Operations(const Batch& batch)
      : column_(std::dynamic_pointer_cast<arrow::StringArray>(
            batch.rows->GetColumnByName(std::string(kOperationColumn)))) {}

  bool is_delete(std::int64_t row) const {
    if (!column_ || column_->IsNull(row)) return false;
    const std::string_view operation = column_->GetView(row);
    return operation == "d" || operation == "D";
  }

 private:
  std::shared_ptr<arrow::StringArray> column_;
};

bool may_hold_nul(const arrow::StringArray& texts) {
  return texts.length() > 0 &&
         std::string_view(texts.GetView(0).begin(), texts.total_values_length()).contains('\0');
}

}  // namespace

bool has_deletes(std::span<const Batch> batches) {
  for (const Batch& batch : batches) {
    const Operations operations(batch);
    for (std::int64_t row = 0; row < batch.size(); ++row) {
      if (operations.is_delete(row)) return true;
    }
  }
  return false;
}

Changes net_changes(std::span<const Batch> batches, const std::vector<std::string>& key,
                    OnConflict on_conflict) {
  struct Fate {
    std::optional<RowRef> deleted;
    std::optional<RowRef> written;
  };
  std::vector<Fate> fates;  // In order of each key's first appearance.
  absl::flat_hash_map<std::string, std::size_t> fate_of;
  for (std::int32_t index = 0; index < std::ssize(batches); ++index) {
    engine::KeyReader keys(*batches[index].rows, key);
    const Operations operations(batches[index]);
    for (std::int32_t row = 0; row < batches[index].size(); ++row) {
      const std::size_t slot = key.empty()
                                   ? fates.size()
                                   : fate_of.try_emplace(keys.key(row), fates.size()).first->second;
      Fate& fate = slot == fates.size() ? fates.emplace_back() : fates[slot];
      if (operations.is_delete(row)) {
        fate = {.deleted = RowRef{index, row}};
      } else if (!fate.written || on_conflict == OnConflict::kUpdate) {
        fate.written = RowRef{index, row};
      }
    }
  }
  Changes changes;
  for (const auto& [deleted, written] : fates) {
    if (deleted) changes.deletes.push_back(*deleted);
    if (written) changes.writes.push_back(*written);
  }
  return changes;
}

Result<> refuse_null_keys(const Batch& batch, const std::vector<std::string>& key) {
  for (const auto& name : key) {
    const auto column = batch.rows->GetColumnByName(name);
    if (column->null_count() == 0) continue;
    std::int64_t row = 0;
    while (column->IsValid(row)) ++row;
    return fail(fmt::format("the key column '{}' is NULL in the row at {}:{} of '{}'", name,
                            batch.positions[row].unit, batch.positions[row].index, batch.stream),
                "filter such rows out in SQL, or give them a value with coalesce");
  }
  return {};
}

Result<std::int64_t> replace_nul_characters(Batch& batch) {
  std::int64_t changed = 0;
  for (int i = 0; i < batch.rows->num_columns(); ++i) {
    const auto texts = std::dynamic_pointer_cast<arrow::StringArray>(batch.rows->column(i));
    if (!texts || !may_hold_nul(*texts)) continue;
    arrow::StringBuilder cleaned;
    for (const std::optional<std::string_view> text : *texts) {
      if (!text) {
        TRY(cleaned.AppendNull());
        continue;
      }
      std::string replaced;
      for (const char c : *text) replaced += c == '\0' ? "\uFFFD" : std::string_view(&c, 1);
      changed += text->contains('\0') ? 1 : 0;
      TRY(cleaned.Append(replaced));
    }
    const auto column = TRY(cleaned.Finish());
    batch.rows = TRY(batch.rows->SetColumn(i, batch.rows->schema()->field(i), column));
  }
  return changed;
}

}  // namespace penstock::sinks::pg
