#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <arrow/type_fwd.h>

#include "base/error.h"

namespace penstock::sources::file {

// A value as a file spells it, before its column's type is known.
struct Cell {
  enum class Kind : std::uint8_t { kNull, kBoolean, kNumber, kText, kList, kObject };

  Kind kind = Kind::kNull;
  std::string text;  // For a list or object, its JSON.
  std::string name;  // As a member of an object.
  std::vector<Cell> members;
};

// The narrowest column that holds every cell without loss: whole numbers become BIGINT or 256-bit
// integers, never doubles, and a mixture becomes text. A null pointer is NULL.
Result<std::shared_ptr<arrow::Array>> make_column(std::span<const Cell* const> cells);

}  // namespace penstock::sources::file
