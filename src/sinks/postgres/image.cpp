#include "sinks/postgres/image.h"

#include <fmt/format.h>

namespace penstock::sinks::pg {
namespace {

using postgres::quote_literal;

template <class Columns, class Value>
std::string texts(const Columns& columns, Value value) {
  return fmt::format("ARRAY[{}]::text[]", each(columns, [&](const auto& column) {
                       return fmt::format(R"({}::text COLLATE "C")", value(column));
                     }));
}

template <class Columns>
std::string image(const Columns& columns, std::string_view values) {
  return fmt::format("jsonb_object(ARRAY[{}]::text[], {})",
                     each(columns, [](const auto& column) { return quote_literal(column.name); }),
                     values);
}

}  // namespace

std::string image_of_stored(const std::vector<StoredColumn>& columns) {
  return image(columns, texts_of_stored(columns));
}

std::string image_of_incoming(const std::vector<Table::Column>& columns) {
  return image(columns,
               texts(columns, [](const auto& column) { return column.incoming_as_stored(); }));
}

std::string value_in(std::string_view image, const StoredColumn& column) {
  return fmt::format("({} ->> {})::{}", image, quote_literal(column.name), column.cast_name);
}

std::string texts_of_stored(const std::vector<StoredColumn>& columns) {
  return texts(columns,
               [](const auto& column) { return "stored." + postgres::quote_name(column.name); });
}

std::string texts_in(std::string_view image, const std::vector<StoredColumn>& columns) {
  return texts(columns, [&](const auto& column) { return value_in(image, column); });
}

std::string shape_of(std::string_view image, const std::vector<StoredColumn>& columns) {
  return fmt::format("array_to_string(ARRAY[{}]::int[], '')",
                     each(columns, [&](const auto& column) {
                       return fmt::format("({} ? {})::int", image, quote_literal(column.name));
                     }));
}

std::vector<StoredColumn> columns_in(std::string_view shape,
                                     const std::vector<StoredColumn>& columns) {
  std::vector<StoredColumn> present;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (shape[i] == '1') present.push_back(columns[i]);
  }
  return present;
}

}  // namespace penstock::sinks::pg
