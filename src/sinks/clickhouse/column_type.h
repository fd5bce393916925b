#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <arrow/type_fwd.h>

namespace penstock::sinks::clickhouse {

// A ClickHouse type, as far as it decides the bytes of a value.
struct ColumnType {
  enum class Kind : std::uint8_t {
    kUnknown,
    kInteger,
    kBool,
    kDecimal,
    kFloat,
    kDate,
    kDateTime,
    kString,
    kJson,
    kEnum,
    kUuid,
    kArray,
    kTuple,
    kMap,
  };

  // What it cannot read is kUnknown.
  static ColumnType parse(std::string_view text);

  Kind kind = Kind::kUnknown;
  std::size_t bytes = 0;  // 0 where the length varies.
  bool is_signed = false;
  int scale = 0;
  int precision = 0;
  bool is_nullable = false;
  std::string text;                  // Without Nullable and LowCardinality around it.
  std::vector<ColumnType> children;  // A map has one: the tuple of a key and its value.
  std::vector<std::string> names;    // Of a named tuple's children.
  std::map<std::string, std::int16_t, std::less<>> labels;  // Of an enum.

  bool holds(Kind wanted) const;
};

// The type of the column that is created for values of `type`.
std::string type_for(const arrow::DataType& type, bool is_nullable);

}  // namespace penstock::sinks::clickhouse
