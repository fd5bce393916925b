#include "formats/declared_schema.h"

#include <arrow/type.h>
#include <fmt/format.h>

#include "base/batch.h"
#include "formats/column_types.h"

namespace penstock::inline formats {

std::optional<arrow::FieldVector> read_schema(const config::NodeContext& context) {
  arrow::FieldVector declared;
  const config::Yaml* map = context.settings.yaml("schema");
  if (map == nullptr) return declared;
  for (const auto& [name, value] : map->entries) {
    auto type = type_named(value.text.value);
    if (type && name.value == kOperationColumn && !sql::is_text(*type)) {
      type = fail(fmt::format("{} is always a string", kOperationColumn));
    }
    if (type) {
      declared.push_back(arrow::field(name.value, *type));
    } else {
      context.diagnostics.error(value.text.value.empty() ? name.span : value.text.span,
                                type.error().message, type.error().hint);
    }
  }
  if (declared.size() < map->entries.size()) return std::nullopt;
  return declared;
}

}  // namespace penstock::inline formats
