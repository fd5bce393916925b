#pragma once

#include "lookup/dynamic_table.h"

namespace penstock::cli {

// Until a running pipeline has written the history of all these keys, with progress on standard
// error. Keys that had failed are tried again; if any fails, so does this, once the rest are done.
Result<> wait_for_backfill(lookup::DynamicTable& table, lookup::Keys keys);

}  // namespace penstock::cli
