#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <arrow/type_fwd.h>

#include "base/error.h"
#include "formats/cells.h"
#include "sources/file/readers/text_lines.h"

namespace penstock::sources::file {

enum class Format : std::uint8_t { kCsv, kJson, kParquet, kAvro };

// By the name's ending, which may be followed by that of a compression.
std::optional<Format> format_of(std::string_view name);

inline constexpr std::int64_t kChunkRows = 8192;
inline constexpr std::int64_t kChunkBytes = std::int64_t{1} << 20U;

// A column as its file has it: cells from text, or an array from Parquet or Avro.
struct RawColumn {
  std::string name;
  std::vector<const Cell*> cells;  // One for each row, or only for the rows that they name.
  std::shared_ptr<arrow::Array> array;
};

struct RawTable {
  std::vector<RawColumn> columns;
  std::vector<std::shared_ptr<const void>> storage;  // What the cells point into, with the chunk.
  bool is_keyed = false;                             // Each row names its own columns, as in JSON.
};

// Consecutive rows of one file, found but not yet parsed.
struct Chunk {
  Place start;
  std::vector<std::int64_t> lines;  // Where each row starts.
  std::string_view line_name = "line";
  // Of each row and what gives it meaning, such as the header. Stored, so they must not change.
  std::vector<std::uint64_t> hashes;
  std::string text;                // Each row ends with "\n".
  std::vector<std::size_t> sizes;  // Of each row's text.
  // Needs nothing of the reader, so any thread may call it.
  std::function<Result<RawTable>(const Chunk&)> parse;

  std::int64_t size() const { return std::ssize(lines); }
  bool has_room(std::int64_t most_rows) const {
    return size() < most_rows && std::ssize(text) < kChunkBytes;
  }
  void add(std::int64_t line, std::string_view row, std::uint64_t seed);
  // "line 12".
  std::string where(std::size_t row) const;
};

// What to make of a CSV row at the end of a file, if no line end follows it.
enum class OpenLine : std::uint8_t { kTake, kLeave };

// How the part of a file after the rows that were read looks.
enum class Ending : std::uint8_t {
  kClean,
  kOpenLine,  // A last row was taken that may be only the start of one.
  kUnfinished,
};

// What a reader has noticed besides rows.
struct Remarks {
  Ending ending = Ending::kClean;  // Known once no more rows are found.
  std::string lack;                // What an unfinished file lacks.
  std::string guess;               // One about the layout, which the user should hear of.

  void mark_unfinished(std::string what) {
    ending = Ending::kUnfinished;
    lack = std::move(what);
  }
};

class FileReader {
 public:
  virtual ~FileReader() = default;

  // Up to `most_rows` rows, stopping once they have kChunkBytes of text. None at the end.
  virtual Result<Chunk> next(std::int64_t most_rows, OpenLine open_line) = 0;
  // To the start of a chunk.
  virtual Result<> seek(Place place) = 0;

  virtual const Remarks& remarks() const = 0;
};

// What the readers of CSV and JSON Lines have in common.
class TextFileReader : public FileReader {
 public:
  explicit TextFileReader(TextLines lines) : lines_(std::move(lines)) {}

  Result<> seek(Place place) final {
    remarks_.ending = Ending::kClean;
    return lines_.seek(place);
  }
  const Remarks& remarks() const final { return remarks_; }

 protected:
  TextLines lines_;
  Remarks remarks_;
};

Result<std::unique_ptr<FileReader>> open_file(const std::string& path, Format format);
Result<std::unique_ptr<FileReader>> open_csv(const std::string& path);
Result<std::unique_ptr<FileReader>> open_json_lines(const std::string& path);
Result<std::unique_ptr<FileReader>> open_parquet(const std::string& path);
Result<std::unique_ptr<FileReader>> open_avro(const std::string& path);

std::uint64_t hash_of(std::string_view bytes, std::uint64_t seed);
std::uint64_t hash_of(std::uint64_t value, std::uint64_t seed);

}  // namespace penstock::sources::file
