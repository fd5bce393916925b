#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "lookup/dynamic_table.h"
#include "sql/function.h"

namespace penstock::lookup {

using Tables = std::map<std::string, std::shared_ptr<DynamicTable>, std::less<>>;  // By node name.

// The SQL function dynamic_table_check, over these tables.
sql::Function check_function(Tables tables);

}  // namespace penstock::lookup
