#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/sqlite.h"
#include "sources/file/scan/ledger.h"

namespace penstock::sources::file {

// Keeps a ledger in a SQLite file of its own.
class LedgerStore {
 public:
  explicit LedgerStore(std::filesystem::path file) : file_(std::move(file)) {}

  // Empty, and nothing is created, if there is none.
  Result<Ledger> load();
  // Stops any other running copy from saving. True if one has saved since `load`.
  Result<bool> take_over();
  // After `take_over`. Writes what has changed, all or nothing.
  Result<> save(Ledger& ledger);

 private:
  Result<> open();
  Result<Ledger> read_ledger();
  Result<> write_changes(const Ledger& ledger);

  std::filesystem::path file_;
  std::optional<Sqlite> database_;
  std::int64_t revision_ = 0;
};

}  // namespace penstock::sources::file
