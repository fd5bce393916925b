#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sinks/postgres/rows/table.h"

namespace penstock::sinks::pg {

// What a BEFORE row trigger does to a sink's rows, as far as the text of its function shows.
struct Trigger {
  // The bits of pg_trigger.tgtype.
  enum Event : std::uint8_t { kInsert = 4, kDelete = 8, kUpdate = 16 };

  std::string name;
  // False only if it plainly passes every row on with the sink's columns as they are.
  bool may_edit = false;
  // Columns that it fills whatever the row holds, as from the clock. That is no edit.
  std::vector<std::string> stamps;
  // These are true only if it plainly does so.
  bool changes_key = false;
  bool diverts_rows = false;
  bool keeps_rows = false;  // From being deleted.

  // `source` is pg_proc.prosrc: for a compiled function, its symbol. `argument` is its first.
  static Trigger read(std::string name, std::int64_t events, std::string_view language,
                      std::string source, std::string argument, const Table& table);
};

}  // namespace penstock::sinks::pg
