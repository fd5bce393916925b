#pragma once

// An image is a row as the journal keeps it: a JSON object with the text form of each value. That
// is exact for every type, and outlasts changes to the table's columns. These functions make SQL.

#include <string>
#include <string_view>
#include <vector>

#include "sinks/postgres/rows/table.h"

namespace penstock::sinks::pg {

// Makes text forms exact and unambiguous for one transaction, whatever the role's settings.
inline constexpr std::string_view kImageSettings =
    "SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres; "
    "SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex; "
    "SET LOCAL standard_conforming_strings = on";

std::string image_of_stored(const std::vector<StoredColumn>& columns);
std::string image_of_incoming(const std::vector<Table::Column>& columns);
// One value of an image, in the column's type.
std::string value_in(std::string_view image, const StoredColumn& column);

// Arrays that are equal where the row `stored` and the image agree in these columns.
std::string texts_of_stored(const std::vector<StoredColumn>& columns);
std::string texts_of_incoming(const std::vector<Table::Column>& columns);
std::string texts_in(std::string_view image, const std::vector<StoredColumn>& columns);

// An entry's `written` ends in a layout: the table's oid, and then the name of each of its columns
// by number. By it, images follow a column that is renamed.
std::string layout_of(std::int64_t table_oid, const std::vector<StoredColumn>& columns);
// For FROM: the columns `kept` of a query for journal entries, and their `old_row`, `new_row` and
// `written` under the names that the table's columns have now.
std::string under_present_names(std::string_view entries, std::string_view kept,
                                std::int64_t table_oid, const std::vector<StoredColumn>& columns);

// A shape says which of the columns an image has, with a 0 or 1 for each.
std::string shape_of(std::string_view image, const std::vector<StoredColumn>& columns);
std::vector<StoredColumn> columns_in(std::string_view shape,
                                     const std::vector<StoredColumn>& columns);

}  // namespace penstock::sinks::pg
