#pragma once

#include <cstdint>
#include <string>

#include <arrow/type_fwd.h>

#include "base/error.h"

namespace penstock::avro {

// A record whose fields may all be null, and are by default. So a registry takes the next version
// after columns were added or removed. It fails for a name that Avro does not allow.
Result<std::string> schema_for(const arrow::Schema& columns);

// A datum of that schema.
void append_row(std::string& out, const arrow::RecordBatch& rows, std::int64_t row);

}  // namespace penstock::avro
