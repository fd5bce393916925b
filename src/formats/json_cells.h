#pragma once

#include <cstddef>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include <simdjson.h>

#include "base/error.h"
#include "formats/cells.h"

namespace penstock::inline formats {

// Parses rows into cells, which point into it. On-Demand, because it hands over a number's digits,
// however many.
class Documents {
 public:
  explicit Documents(std::string_view text) : text_(text) { strings_.reserve(text.size()); }

  // The row that is the next `size` bytes of the text. A failure reads like "is not valid JSON".
  Result<const Cell*> read(std::size_t size);
  // The same, for an object or an array.
  Result<const Cell*> read_any(std::size_t size);
  // Where in the text the last failure was noticed.
  std::size_t failed_at() const { return failed_at_; }

 private:
  std::string_view keep(std::string_view text);
  Cell read_cell(simdjson::ondemand::value value, int depth);

  simdjson::padded_string text_;
  std::size_t at_ = 0;
  std::size_t failed_at_ = 0;
  simdjson::ondemand::parser parser_;
  std::string strings_;
  std::deque<Cell> rows_;
  std::deque<std::vector<Cell>> members_;
};

}  // namespace penstock::inline formats
