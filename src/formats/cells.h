#pragma once

#include <cstddef>
#include <cstdint>
#include <expected>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/numbers.h"
#include "sql/types.h"

namespace penstock::inline formats {

inline constexpr std::size_t kMaxFields = 2000;
inline constexpr std::int64_t kMostSlotsForAValue = 100;

// A value as a file spells it, before its column's type is known.
struct Cell {
  // kEmpty is CSV's "": empty in a text column, and NULL in any other.
  enum class Kind : std::uint8_t { kNull, kEmpty, kBoolean, kNumber, kText, kList, kObject };

  Kind kind = Kind::kNull;
  std::uint32_t row = 0;  // In its chunk.
  std::string_view text;  // For a list or object, its JSON.
  std::string_view name;  // As a member of an object.
  std::span<const Cell> members;
};

// A null pointer is NULL.
using Cells = std::span<const Cell* const>;

// A cell that cannot be what it should.
struct Misfit {
  std::uint32_t row = 0;
  std::string problem;
};

template <class T>
using Fitted = std::expected<T, Misfit>;

// Whether the text is a number as JSON writes one, which rules out hex and leading zeros.
bool is_plain_number(std::string_view text);

struct Member {
  std::string_view name;
  std::vector<const Cell*> cells;
  std::vector<std::size_t> owners;  // For each cell, the index of its object.
};

// In order of first appearance.
Fitted<std::vector<Member>> members_of(Cells objects);

// What a type costs: each of its fields has a slot in every row, with a value or without.
struct Footprint {
  std::int64_t fields = 0;
  std::int64_t slots = 0;
  std::int64_t values = 0;

  Footprint& operator+=(const Footprint& other);
  // Whether the keys are data, as in a map, and so would make far too many fields.
  bool is_wasteful() const;
};

// Finds a type that holds every cell without loss: whole numbers become BIGINT or 256-bit integers,
// numbers too long for a double become decimals, and a mixture becomes text.
class TypeGuess {
 public:
  void add(const Cell& cell);
  // Null for numbers that no type holds.
  sql::Type type() const;

  // Of the fields inside it, in so many rows.
  Footprint footprint(std::int64_t rows) const;
  // Gives up on each object whose fields are wasteful.
  void drop_wasteful_fields();
  // Objects and lists stay JSON.
  void give_up();

 private:
  void add_number(std::string_view text);
  TypeGuess* member(std::string_view name, std::size_t likely_index);

  Cell::Kind kind_ = Cell::Kind::kNull;
  bool fits_int64_ = true;
  bool fits_uint256_ = true;
  bool fits_int256_ = true;
  bool fits_double_ = true;
  std::int64_t count_ = 0;
  Digits digits_;
  std::vector<std::string> names_;
  std::vector<TypeGuess> members_;  // For a list, its one kind of element.
};

// Unless the user declared the type, a cell must be one from which it could have been inferred:
// "007" is then no integer.
Fitted<std::shared_ptr<arrow::Array>> make_column(Cells cells, const sql::Type& type,
                                                  bool is_declared);

}  // namespace penstock::inline formats
