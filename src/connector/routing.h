#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <arrow/type_fwd.h>

#include "base/batch.h"
#include "base/error.h"

namespace penstock::inline connector {

// Clean text is well-formed UTF-8 without NUL. Cleaning puts U+FFFD in place of anything else.
bool is_clean_text(std::string_view text);
std::string clean_text(std::string_view text);

// Reads each row's key as bytes that are equal exactly when the keys are, once their text is
// cleaned as a sink may have to.
class KeyReader {
 public:
  // Every name must be a column of `rows`.
  KeyReader(const arrow::RecordBatch& rows, const std::vector<std::string>& names);

  // Valid until the next call.
  std::string_view key(std::int64_t row);

 private:
  arrow::ArrayVector columns_;
  std::string buffer_;
};

// A hash that is never negative. The row's writer is this modulo the number of writers.
std::int64_t route_of_key(std::string_view key);
std::int64_t route_of_unit(std::int64_t unit);

// Which writer gets a row: by the route of its key, or of its position's unit if there is no key.
// Stored positions depend on this, so any change to the hash or to KeyReader needs a new version.
struct Routing {
  static constexpr std::int64_t kVersion = 1;

  std::size_t writers = 1;
  std::vector<std::string> key;

  // One batch for each writer; some may have no rows.
  Result<std::vector<Batch>> split(const Batch& batch) const;

  bool operator==(const Routing&) const = default;
};

}  // namespace penstock::inline connector
