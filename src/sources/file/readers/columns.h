#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <arrow/type_fwd.h>

#include "base/error.h"
#include "sources/file/readers/file_reader.h"

namespace penstock::sources::file {

// A text column of this name gets, as a JSON object, the keys of a row that have no column.
inline constexpr std::string_view kOtherKeysColumn = "_other_keys";

// The columns that rows are given, whatever their file has.
struct Columns {
  std::shared_ptr<arrow::Schema> schema;
  std::set<std::string> declared;

  // Declared columns replace inferred ones of their name, or else follow them.
  static Columns of(arrow::FieldVector inferred, const arrow::FieldVector& declared);

  // A column that the table lacks is NULL. A value that does not fit is an error, as is one in an
  // unknown column. Text before `first_row` is not looked at.
  Result<std::shared_ptr<arrow::RecordBatch>> convert(const RawTable& table, const Chunk& chunk,
                                                      std::size_t first_row = 0) const;
};

// Finds the columns and types that hold every row shown to it.
class Inference {
 public:
  explicit Inference(arrow::FieldVector declared = {}) : declared_(std::move(declared)) {}

  // Also checks the values of the declared columns.
  Result<> add(const RawTable& table, const Chunk& chunk, const std::string& path);
  Result<arrow::FieldVector> columns() const;
  // Of the text columns that look meant as numbers, as with a row of totals or decimal commas, and
  // of keys that were given no column.
  std::vector<std::string> doubts() const;

 private:
  struct Found {
    TypeGuess guess;
    sql::Type exact;  // If a file states it.
    std::int64_t values = 0;
    std::int64_t numbers = 0;
    std::int64_t words = 0;
    bool words_are_figures = true;  // Such as "1.234,5".
    std::string first_word;         // And where it is.

    void add(const Cell& cell, const Chunk& chunk, const std::string& path);
  };

  // Keys that are data, as in a map, must not become a column or field each.
  void drop_rare_columns();
  void drop_wasteful_fields();

  arrow::FieldVector declared_;
  std::int64_t rows_ = 0;
  bool has_other_keys_ = false;     // From then on, no key gets a column that would lack its past.
  std::vector<std::string> names_;  // In order of first appearance.
  std::map<std::string, Found> found_;
};

}  // namespace penstock::sources::file
