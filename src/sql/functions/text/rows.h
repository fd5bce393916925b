#pragma once

// Kernels for what "sql/scalar.h" does not cover: optional arguments, lists of text, and results
// that can outgrow their arguments.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "sql/function.h"

namespace penstock::sql::text {

inline constexpr std::size_t kMaxValueBytes = std::size_t{64} << 20U;
inline constexpr std::size_t kMaxColumnBytes = std::size_t{1} << 30U;

// The arguments of the current row.
class Row {
 public:
  explicit Row(const Invocation& call);

  void move_to(std::int64_t row) { row_ = row; }
  std::size_t size() const { return texts_.size(); }
  EvalContext& context() const { return context_; }

  bool is_null(std::size_t argument) const { return texts_[argument].is_null(row_); }
  // For text or binary.
  std::string_view text(std::size_t argument) const { return texts_[argument][row_]; }
  std::int64_t integer(std::size_t argument) const { return integers_[argument][row_]; }

  // These give `absent` for an argument that is left out or NULL.
  std::string_view text_or(std::size_t argument, std::string_view absent) const {
    return has(argument) ? text(argument) : absent;
  }
  std::int64_t integer_or(std::size_t argument, std::int64_t absent) const {
    return has(argument) ? integer(argument) : absent;
  }
  bool has(std::size_t argument) const { return argument < size() && !is_null(argument); }

 private:
  std::vector<Reader<std::string_view>> texts_;
  std::vector<Reader<std::int64_t>> integers_;
  EvalContext& context_;
  std::int64_t row_ = 0;
};

// Collects a function's results. Each row uses the methods for the result's type; a text or list
// starts out empty. What would pass a size limit is not stored, and fails the row.
class Output {
 public:
  Output(const Type& type, std::int64_t size);

  // Only before anything else is given for the row.
  void set_null() { null_ = true; }
  // For BOOLEAN, INT and BIGINT.
  void set(std::int64_t value) { number_ = value; }
  // For text and binary.
  void append(std::string_view piece) {
    if (make_room(piece.size())) characters_.append(piece);
  }
  void append_or_null(std::optional<std::string_view> text) { text ? append(*text) : set_null(); }
  void append_repeated(std::string_view piece, std::uint64_t times);
  // For a list of text.
  void add_item(std::optional<std::string_view> item);

  Result<> end_row();
  Result<Vector> finish();

 private:
  bool make_room(std::size_t bytes) {
    row_bytes_ += bytes;
    column_bytes_ += bytes;
    return row_bytes_ <= kMaxValueBytes && column_bytes_ <= kMaxColumnBytes;
  }

  Type type_;
  bool null_ = false;
  std::int64_t number_ = 0;
  std::size_t row_bytes_ = 0;
  std::size_t column_bytes_ = 0;

  std::vector<bool> valid_;
  std::vector<std::int64_t> numbers_;
  std::string characters_;
  std::vector<std::int32_t> text_offsets_{0};  // Of the rows, or of the items of lists.
  std::vector<bool> valid_items_;
  std::vector<std::int32_t> list_offsets_{0};
};

using RowFunction = std::function<Result<>(const Row&, Output&)>;

// A NULL among the first `strict` arguments gives NULL without a call.
Kernel each_row(RowFunction function, std::size_t strict = SIZE_MAX);

Type text_list();

}  // namespace penstock::sql::text
