#include "sinks/postgres/undo/image.h"

#include <fmt/format.h>

namespace penstock::sinks::pg {
namespace {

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
  return image(columns, texts_of_incoming(columns));
}

std::string texts_of_incoming(const std::vector<Table::Column>& columns) {
  return texts(columns, [](const auto& column) { return column.incoming_as_stored(); });
}

std::string value_in(std::string_view image, const StoredColumn& column) {
  return fmt::format("({} ->> {})::{}", image, quote_literal(column.name), column.cast_name);
}

std::string texts_of_stored(const std::vector<StoredColumn>& columns) {
  return texts(columns, [](const auto& column) { return "stored." + quote_name(column.name); });
}

std::string texts_in(std::string_view image, const std::vector<StoredColumn>& columns) {
  return texts(columns, [&](const auto& column) { return value_in(image, column); });
}

std::string layout_of(std::int64_t table_oid, const std::vector<StoredColumn>& columns) {
  std::string names = fmt::format("'{}'", table_oid);
  std::int64_t number = 0;
  for (const StoredColumn& column : columns) {
    while (++number < column.number) names += ", NULL";
    names += ", " + quote_literal(column.name);
  }
  return fmt::format("to_jsonb(ARRAY[{}]::text[])", names);
}

std::string under_present_names(std::string_view entries, std::string_view kept,
                                std::int64_t table_oid, const std::vector<StoredColumn>& columns) {
  const auto renamed = [](std::string_view image) {
    return fmt::format(R"(
        CASE WHEN names IS NULL OR {0} IS NULL THEN {0} ELSE (
            SELECT coalesce(jsonb_object_agg(names ->> key, value ORDER BY names ->> key = key), '{{}}')
            FROM jsonb_each({0}) WHERE names ->> key IS NOT NULL) END AS {0})",
                       image);
  };
  // A column that was dropped is followed by any that has taken its name.
  // A restore numbers the columns anew. It gives the table another oid, or else fewer numbers.
  return fmt::format(
      R"(
      (SELECT {kept}, {old}, {new}, CASE WHEN names IS NULL THEN written ELSE (
                  SELECT coalesce(jsonb_agg(names ->> name), '[]') || jsonb_build_array(present)
                  FROM jsonb_array_elements_text(written) AS name
                  WHERE names ->> name IS NOT NULL) END AS written
       FROM ({entries}) AS saved, (SELECT {layout} AS present OFFSET 0) AS layout, LATERAL (
           SELECT jsonb_object_agg(name, coalesce(present ->> (n::int - 1),
                                                  CASE WHEN present ? name THEN name END)) AS names
           FROM jsonb_array_elements_text(CASE
               WHEN written -> -1 ->> 0 IS DISTINCT FROM '{oid}' OR written -> -1 = present THEN NULL
               WHEN jsonb_typeof(written -> -1) <> 'array' THEN NULL
               WHEN jsonb_array_length(written -> -1) <=
                    (SELECT relnatts + 1 FROM pg_catalog.pg_class WHERE oid = {oid})
               THEN written -> -1 END) WITH ORDINALITY AS was (name, n)
           WHERE n > 1 AND name IS NOT NULL) AS renaming OFFSET 0) AS entries)",
      fmt::arg("kept", kept), fmt::arg("old", renamed("old_row")),
      fmt::arg("new", renamed("new_row")), fmt::arg("entries", entries),
      fmt::arg("layout", layout_of(table_oid, columns)), fmt::arg("oid", table_oid));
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
