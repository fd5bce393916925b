#pragma once

// Postgres's binary forms of Arrow values, for COPY and for array parameters.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <arrow/type_fwd.h>

#include "postgres/connection.h"

namespace penstock::postgres {

// A time or timestamp in microseconds, rounded down, as it is sent.
__int128 micros_at(const arrow::Array& column, std::int64_t row);

// How columns of one Arrow type are stored.
struct ColumnType {
  std::string name;  // As in CREATE TABLE.
  TypeOid oid;
  TypeOid array_oid;
  // Appends the binary form of a value that is not NULL, without its length.
  void (*append)(std::string& out, const arrow::Array& column, std::int64_t row);

  static ColumnType of(const arrow::DataType& type);
  bool is_text() const;
  // Whether COPY can send this type's binary form to a column of the other type.
  bool can_copy_into(TypeOid other) const;
};

inline constexpr std::string_view kCopyHeader{"PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0", 19};
inline constexpr std::string_view kCopyTrailer = "\377\377";

void append_copy_row(std::string& out, std::span<const ColumnType> types,
                     const arrow::ArrayVector& columns, std::int64_t row);

// Builds a one-dimensional array parameter.
class ArrayParameter {
 public:
  explicit ArrayParameter(ColumnType type);

  void append(const arrow::Array& column, std::int64_t row);
  Parameter finish() &&;

  static Parameter of_texts(std::span<const std::string_view> texts);
  static Parameter of_optional_texts(std::span<const std::optional<std::string_view>> texts);
  static Parameter of_integers(std::span<const std::int64_t> integers);

 private:
  ColumnType type_;
  std::string bytes_;
  std::int32_t count_ = 0;
};

}  // namespace penstock::postgres
