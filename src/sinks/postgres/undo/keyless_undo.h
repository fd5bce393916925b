#pragma once

#include <string>

#include "base/log.h"
#include "sinks/postgres/undo/undoing.h"
#include "sinks/postgres/writer_scope.h"

namespace penstock::sinks::pg {

// Deletes the rows of the journal entries that meet the condition `orphaned`, and those entries.
// Fails if a row is no longer there as it was written, since it may be there in another form.
Result<> remove_keyless_rows(const Undoing& undoing, const WriterScope& scope,
                             const std::string& orphaned, const Log& log);

}  // namespace penstock::sinks::pg
