#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "sources/file/scan/ledger.h"
#include "sources/file/scan/listing.h"

namespace penstock::sources::file {

// Brings a ledger up to date with the files: notes those that were renamed, copied or removed, and
// numbers the rows that are new. A failure leaves the ledger valid.
class FileScanner {
 public:
  struct Options {
    std::string source;
    Location location;
    bool is_continuous = false;
    Log log;
  };

  // Sees each new chunk before its rows are numbered.
  using Check = std::function<Result<>(const RawTable&, const Chunk&, const std::string& path)>;

  // A file that no longer has the rows that were found in it.
  struct Rewrite {
    std::string path;
    std::size_t piece = 0;  // The first that differs.
  };

  explicit FileScanner(Options options) : options_(std::move(options)) {}

  // Stops at a rewritten file, before it numbers any row.
  Result<std::optional<Rewrite>> update(Ledger& ledger, const Check& check, std::stop_token stop);
  // For a ledger that was cut or replaced.
  void forget() { seen_.clear(); }

 private:
  class Round;

  // All that a file holds, which was read because it may be a copy.
  struct Content {
    std::string stamp;
    std::chrono::steady_clock::time_point since;  // When it was first seen with that stamp.
    Mark end;                                     // Counted from its own first row.
    std::string lack;                             // If it is unfinished.
  };

  Options options_;
  // The stamps of the files as last examined, which covers those that the ledger has none for.
  std::map<std::string, std::string> seen_;
  std::map<std::string, Content> contents_;  // By name.
  std::set<std::string> warned_of_;          // By name. Only files that are still there.
  bool has_reported_others_ = false;
};

}  // namespace penstock::sources::file
