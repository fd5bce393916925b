#include "connector/routing.h"

#include <arrow/array/array_binary.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>
#include <xxhash.h>

#include "base/text/json.h"
#include "base/text/text.h"

namespace penstock::inline connector {

bool is_clean_text(std::string_view text) {
  return !text.contains('\0') && find_invalid_utf8(text) == std::string_view::npos;
}

std::string clean_text(std::string_view text) {
  std::string clean;
  for (const char c : repair_utf8(text)) clean += c == '\0' ? "\uFFFD" : std::string_view(&c, 1);
  return clean;
}

KeyReader::KeyReader(const arrow::RecordBatch& rows, const std::vector<std::string>& names) {
  for (const auto& name : names) columns_.push_back(rows.GetColumnByName(name));
}

std::string_view KeyReader::key(std::int64_t row) {
  if (columns_.size() == 1 && columns_[0]->type_id() == arrow::Type::STRING &&
      columns_[0]->IsValid(row)) {
    const std::string_view text = static_cast<const arrow::StringArray&>(*columns_[0]).GetView(row);
    return is_clean_text(text) ? text : buffer_ = clean_text(text);
  }
  buffer_.clear();
  for (const auto& column : columns_) {
    buffer_ += '\xff';  // Never part of UTF-8 text.
    append_json_value(buffer_, *column, row, JsonNul::kReplace);
  }
  return buffer_;
}

std::int64_t route_of_key(std::string_view key) {
  return static_cast<std::int64_t>(XXH3_64bits(key.data(), key.size()) >> 1U);
}

std::int64_t route_of_unit(std::int64_t unit) {
  return route_of_key({reinterpret_cast<const char*>(&unit), sizeof unit});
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
    const std::int64_t route =
        key.empty() ? route_of_unit(batch.positions[row].unit) : route_of_key(keys.key(row));
    chosen[static_cast<std::size_t>(route) % writers].push_back(row);
  }
  std::vector<Batch> parts;
  parts.reserve(writers);
  for (const auto& rows : chosen) {
    parts.push_back(rows.empty() ? batch.slice(0, 0) : TRY(batch.take(rows)));
  }
  return parts;
}

}  // namespace penstock::inline connector
