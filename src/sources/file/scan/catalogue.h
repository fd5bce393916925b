#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/error.h"
#include "connector/message.h"
#include "sources/file/readers/columns.h"
#include "sources/file/scan/file_scanner.h"
#include "sources/file/scan/ledger_store.h"

namespace penstock::sources::file {

// All the rows of a file source, numbered, as its readers share them. A row's number is stored
// before a reader gets the row. Safe to call from several threads, once it is open.
class Catalogue {
 public:
  struct Options {
    FileScanner::Options files;
    std::chrono::milliseconds poll_interval{};
    arrow::FieldVector declared;
    std::optional<state::Home> home;  // Without one, nothing is stored.
    state::Address ledger;
    bool starts_over = false;
  };

  // A reader's way into the files. It keeps the last one open.
  struct Bookmark {
    std::string name;
    std::unique_ptr<FileReader> reader;
  };

  struct Loaded {
    std::string path;
    Mark from;
    Chunk chunk;
  };

  explicit Catalogue(Options options);

  // Reads every row that the ledger lacks, to infer or check the types. Stores nothing.
  Result<> open();
  const Columns& columns() const { return columns_; }
  const arrow::FieldVector& inferred() const { return inferred_; }
  bool is_continuous() const { return options_.files.is_continuous; }
  std::int64_t rows();

  // Checks that the cursors mean what they did. With any at all, the ledger is stored from now on.
  Result<> adopt(const std::vector<connector::Cursor>& stored, std::stop_token stop);
  // Waits for the next poll, unless there are more rows than that.
  Result<> wait_for_more(std::int64_t rows, std::stop_token stop);
  // The piece that has the row.
  Result<Loaded> load(std::int64_t row, Bookmark& bookmark, std::stop_token stop);

 private:
  using Clock = std::chrono::steady_clock;

  // Before any reader: a rewritten file's rows are numbered anew, which `adopt` may then refuse.
  Result<> renumber(const FileScanner::Check& check, std::stop_token stop);
  Result<> poll(std::stop_token stop);
  FileScanner::Check type_check() const;
  Result<> check_cursor(const connector::Cursor& cursor);
  bool is_backup_in_place_of_rewritten() const;
  Result<> drop_removed_after(std::int64_t row, std::stop_token stop);
  Result<std::optional<Loaded>> read(const Piece& piece, const std::string& name,
                                     Bookmark& bookmark) const;
  std::unexpected<Error> unreadable(const Piece& piece) const;

  Options options_;
  arrow::FieldVector inferred_;
  Columns columns_;

  std::mutex mutex_;
  std::condition_variable_any polled_;
  Ledger ledger_;
  FileScanner scanner_;
  LedgerStore store_;
  bool is_stored_ = false;
  bool was_lost_ = false;
  std::string rewritten_;  // The path of a file that `renumber` found so.
  std::int64_t first_rewritten_row_ = INT64_MAX;
  Clock::time_point next_poll_;
};

}  // namespace penstock::sources::file
