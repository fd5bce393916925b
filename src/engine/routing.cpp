#include "engine/routing.h"

#include <arrow/array/array_binary.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>
#include <xxhash.h>

#include "base/json.h"

namespace penstock::engine {

KeyReader::KeyReader(const arrow::RecordBatch& rows, const std::vector<std::string>& names) {
  for (const auto& name : names) columns_.push_back(rows.GetColumnByName(name));
}

std::string_view KeyReader::key(std::int64_t row) {
  if (columns_.size() == 1 && columns_[0]->type_id() == arrow::Type::STRING &&
      columns_[0]->IsValid(row)) {
    return static_cast<const arrow::StringArray&>(*columns_[0]).GetView(row);
  }
  buffer_.clear();
  for (const auto& column : columns_) {
    buffer_ += '\xff';  // Never part of UTF-8 text.
    append_json_value(buffer_, *column, row);
  }
  return buffer_;
}

Result<std::vector<Batch>> Routing::split(const Batch& batch) const {
  if (writers == 1) return std::vector{batch};
  for (const auto& name : key) {
    if (!batch.rows->GetColumnByName(name)) {
      return fail(fmt::format("rows were divided among writers by the column '{}', now gone", name),
                  "run the previous pipeline file until it has caught up, and stop it cleanly");
    }
  }
  KeyReader keys(*batch.rows, key);
  std::vector<std::vector<std::int32_t>> chosen(writers);
  for (std::int32_t row = 0; row < batch.size(); ++row) {
    const std::int64_t unit = batch.positions[row].unit;
    const std::string_view bytes =
        key.empty() ? std::string_view(reinterpret_cast<const char*>(&unit), sizeof unit)
                    : keys.key(row);
    chosen[XXH3_64bits(bytes.data(), bytes.size()) % writers].push_back(row);
  }
  std::vector<Batch> parts;
  parts.reserve(writers);
  for (const auto& rows : chosen) {
    parts.push_back(rows.empty() ? batch.slice(0, 0) : TRY(batch.take(rows)));
  }
  return parts;
}

}  // namespace penstock::engine
