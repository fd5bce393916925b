#pragma once

// Turns the statements of a Database into Postgres's. Text is kept as bytea, since it may hold any
// bytes, and must compare as SQLite compares it.

#include <string>
#include <string_view>

#include "base/database.h"

namespace penstock::state {

// Puts `prefix` in the place of each `@`, and a literal in that of each parameter.
void append_in_postgres(std::string& out, std::string_view sql, Database::Values parameters,
                        std::string_view prefix);

// The definition of a table or an index as SQLite has stored it, with its `@`s put back.
std::string with_marked_names(std::string definition);

}  // namespace penstock::state
