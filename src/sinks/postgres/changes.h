#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/batch.h"
#include "sinks/postgres/table.h"

namespace penstock::sinks::pg {

struct RowRef {
  std::int32_t batch;
  std::int32_t row;

  bool operator==(const RowRef&) const = default;
};

// Deletes, then writes, with each key at most once in each.
struct Changes {
  std::vector<RowRef> deletes;
  std::vector<RowRef> writes;
};

// Whether `_gs_op` marks any row as a delete.
bool has_deletes(std::span<const Batch> batches);

// The changes that leave the table as applying the rows one by one would.
Changes net_changes(std::span<const Batch> batches, const std::vector<std::string>& key,
                    OnConflict on_conflict);

// No upsert, replay or delete could find a row with a NULL in its key again.
Result<> refuse_null_keys(const Batch& batch, const std::vector<std::string>& key);

// Replaces NUL characters, which Postgres's text cannot hold, with U+FFFD. Returns how many
// values changed.
Result<std::int64_t> replace_nul_characters(Batch& batch);

}  // namespace penstock::sinks::pg
