#include "sinks/postgres/rows/cleaning.h"

#include <optional>
#include <string_view>

#include <arrow/array/array_binary.h>
#include <arrow/array/array_nested.h>
#include <arrow/array/builder_binary.h>

#include "connector/routing.h"

namespace penstock::sinks::pg {
namespace {

bool is_plain_ascii(const arrow::StringArray& texts) {
  if (texts.length() == 0) return true;
  const std::string_view bytes(texts.GetView(0).begin(), texts.total_values_length());
  unsigned char seen = 0;
  for (const char byte : bytes) seen |= static_cast<unsigned char>(byte);
  return seen < 0x80 && !bytes.contains('\0');
}

std::int64_t count_unclean(const arrow::Array& array, std::int64_t row);

template <class List>
std::int64_t count_in_list(const arrow::Array& array, std::int64_t row) {
  const auto& list = static_cast<const List&>(array);
  std::int64_t count = 0;
  for (std::int64_t i = 0; i < list.value_length(row); ++i) {
    count += count_unclean(*list.values(), list.value_offset(row) + i);
  }
  return count;
}

std::int64_t count_unclean(const arrow::Array& array, std::int64_t row) {
  if (array.IsNull(row)) return 0;
  switch (array.type_id()) {
    case arrow::Type::STRING:
      return connector::is_clean_text(static_cast<const arrow::StringArray&>(array).GetView(row))
                 ? 0
                 : 1;
    case arrow::Type::LIST:
    case arrow::Type::MAP:
      return count_in_list<arrow::ListArray>(array, row);
    case arrow::Type::LARGE_LIST:
      return count_in_list<arrow::LargeListArray>(array, row);
    case arrow::Type::STRUCT: {
      std::int64_t count = 0;
      for (const auto& field : static_cast<const arrow::StructArray&>(array).fields()) {
        count += count_unclean(*field, row);
      }
      return count;
    }
    default:
      return 0;
  }
}

}  // namespace

Result<std::int64_t> clean_texts(Batch& batch) {
  std::int64_t total = 0;
  for (int i = 0; i < batch.rows->num_columns(); ++i) {
    const auto column = batch.rows->column(i);
    const auto texts = std::dynamic_pointer_cast<arrow::StringArray>(column);
    if (texts ? is_plain_ascii(*texts) : column->num_fields() == 0) continue;
    std::int64_t count = 0;
    for (std::int64_t row = 0; row < batch.size(); ++row) count += count_unclean(*column, row);
    total += count;
    if (!texts || count == 0) continue;

    arrow::StringBuilder cleaned;
    for (const std::optional<std::string_view> text : *texts) {
      TRY(text ? cleaned.Append(connector::clean_text(*text)) : cleaned.AppendNull());
    }
    const auto replacement = TRY(cleaned.Finish());
    batch.rows = TRY(batch.rows->SetColumn(i, batch.rows->schema()->field(i), replacement));
  }
  return total;
}

}  // namespace penstock::sinks::pg
