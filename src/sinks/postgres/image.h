#pragma once

// An image is a row as the journal keeps it: a JSON object with the text form of each value. That
// is exact for every type, and outlasts changes to the table's columns. These functions make SQL.

#include <string>
#include <string_view>
#include <vector>

#include "sinks/postgres/table.h"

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
std::string texts_in(std::string_view image, const std::vector<StoredColumn>& columns);

// A shape says which of the columns an image has, with a 0 or 1 for each.
std::string shape_of(std::string_view image, const std::vector<StoredColumn>& columns);
std::vector<StoredColumn> columns_in(std::string_view shape,
                                     const std::vector<StoredColumn>& columns);

}  // namespace penstock::sinks::pg
