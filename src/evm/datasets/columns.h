#pragma once

// Builds a dataset's columns from rows that are views into a node's reply.

#include <algorithm>
#include <functional>
#include <optional>
#include <ranges>

#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/array/util.h>
#include <arrow/extension_type.h>
#include <arrow/scalar.h>
#include <arrow/util/bit_util.h>
#include <fmt/format.h>

#include "base/error.h"
#include "base/text/lanes.h"
#include "base/wide/wide_int.h"

namespace penstock::evm {

using Column = Result<std::shared_ptr<arrow::Array>>;

inline constexpr std::int64_t kRowsAhead = 16;

inline constexpr auto prefetch = [](std::string_view piece) {
  __builtin_prefetch(piece.data());
  __builtin_prefetch(piece.data() + piece.size());
};

// `write(row, put)` calls `put` with each piece of the row's value. It runs twice: once to size the
// column exactly, and once to fill it.
template <class Rows, class Write>
[[gnu::flatten]] Column joined_column(const Rows& rows, Write write) {
  const std::int64_t size = std::ssize(rows);
  std::int64_t bytes = 0;
  for (const auto& row : rows)
    write(row, [&](std::string_view piece) { bytes += std::ssize(piece); });
  if (bytes > arrow::kBinaryMemoryLimit) {
    return fail("one batch of a column holds more than 2 GiB of text");
  }
  auto offsets = TRY(arrow::AllocateBuffer((size + 1) * std::int64_t{sizeof(std::int32_t)}));
  auto characters = TRY(arrow::AllocateBuffer(bytes));
  auto* next_offset = offsets->mutable_data_as<std::int32_t>();
  char* const start = characters->mutable_data_as<char>();
  char* end = start;
  *next_offset++ = 0;
  for (std::int64_t row = 0; row < size; ++row) {
    // The pieces lie far apart in the reply.
    write(rows[std::min(row + kRowsAhead, size - 1)], prefetch);
    write(rows[row], [&](std::string_view piece) { end = lanes::copy(piece, end); });
    *next_offset++ = static_cast<std::int32_t>(end - start);
  }
  return std::make_shared<arrow::StringArray>(size, std::move(offsets), std::move(characters));
}

template <class Put>
void put_suffix(std::int64_t number, Put put) {
  const fmt::format_int digits(number);
  put("_");
  put({digits.data(), digits.size()});
}

template <class Rows, class Field>
Column text_column(const Rows& rows, Field field) {
  return joined_column(rows, [&](const auto& row, auto put) { put(std::invoke(field, row)); });
}

// The same column, with NULL in the rows that `has_value` is false for.
template <class Rows, class HasValue>
Column with_nulls(const Column& column, const Rows& rows, HasValue has_value) {
  if (!column) return column;
  const auto data = (*column)->data()->Copy();
  data->buffers[0] = TRY(arrow::AllocateEmptyBitmap(data->length));
  std::uint8_t* const bits = data->buffers[0]->mutable_data();
  for (std::int64_t row = 0; row < data->length; ++row) {
    if (has_value(rows[row])) arrow::bit_util::SetBit(bits, row);
  }
  data->null_count = arrow::kUnknownNullCount;
  return arrow::MakeArray(data);
}

// Empty text is NULL.
template <class Rows, class Field>
Column text_or_null_column(const Rows& rows, Field field) {
  return with_nulls(text_column(rows, field), rows,
                    [&](const auto& row) { return !std::invoke(field, row).empty(); });
}

// The field may be optional.
template <class Rows, class Field>
Column integer_column(const Rows& rows, Field field) {
  arrow::Int64Builder builder;
  TRY(builder.Reserve(std::ssize(rows)));
  for (const auto& row : rows) {
    if (const std::optional<std::int64_t> value = std::invoke(field, row)) {
      builder.UnsafeAppend(*value);
    } else {
      builder.UnsafeAppendNull();
    }
  }
  return to_result(builder.Finish());
}

// Likewise.
template <class Rows, class Field>
Column wide_column(const Rows& rows, Field field) {
  arrow::FixedSizeBinaryBuilder builder(arrow::fixed_size_binary(Uint256::kBytes));
  TRY(builder.Reserve(std::ssize(rows)));
  for (const auto& row : rows) {
    if (const std::optional<Uint256> value = std::invoke(field, row)) {
      builder.UnsafeAppend(value->to_big_endian().data());
    } else {
      builder.UnsafeAppendNull();
    }
  }
  return arrow::ExtensionType::WrapArray(uint256_type(), TRY(builder.Finish()));
}

inline Column insert_marks(std::size_t rows) {
  return to_result(
      arrow::MakeArrayFromScalar(arrow::StringScalar("i"), static_cast<std::int64_t>(rows)));
}

inline Result<arrow::ArrayVector> gather(std::initializer_list<Column> columns) {
  arrow::ArrayVector arrays;
  for (const auto& column : columns) arrays.push_back(TRY(column));
  return arrays;
}

inline auto id_field() { return arrow::field("id", arrow::utf8(), /*nullable=*/false); }
inline auto text_field(std::string_view name) {
  return arrow::field(std::string(name), arrow::utf8());
}
inline auto integer_field(std::string_view name) {
  return arrow::field(std::string(name), arrow::int64());
}
inline auto wide_field(std::string_view name) {
  return arrow::field(std::string(name), uint256_type());
}

}  // namespace penstock::evm
