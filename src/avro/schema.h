#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <arrow/type_fwd.h>

#include "base/error.h"
#include "sql/types.h"

namespace penstock::avro {

struct Schema;
using SchemaPointer = std::shared_ptr<const Schema>;

struct Field {
  std::string name;
  std::vector<std::string> aliases;
  SchemaPointer schema;
  std::optional<std::string> fallback;  // Its default, in the binary encoding.
};

struct Schema {
  enum class Kind : std::uint8_t {
    kNull,
    kBoolean,
    kInt,
    kLong,
    kFloat,
    kDouble,
    kBytes,
    kString,
    kFixed,
    kEnum,
    kRecord,
    kArray,
    kMap,
    kUnion,
  };

  Kind kind = Kind::kNull;
  sql::Type logical;                // A decimal, date, time or timestamp, if it is one.
  std::int64_t nanos_per_tick = 0;  // Of a time of day.
  std::int64_t size = 0;            // Of a fixed.
  std::vector<std::string> symbols;
  std::vector<Field> fields;
  std::vector<SchemaPointer> members;  // A union's branches, or the one type of the elements.
  std::int64_t weight = 1;             // Its types, counting one each time that it is named.

  // Itself, or the only branch that is not null. Null for a union of several others.
  const Schema* without_null() const;
  // The field that reads a writer's of this name, if there is one.
  const Field* reader_of(std::string_view name) const;
};

// Refuses a type that holds itself, and one that no column could take.
Result<SchemaPointer> parse_schema(std::string_view json);

enum class Maps : std::uint8_t { kAsMaps, kAsJson };

// The columns that hold a record's fields. A union of several types is text.
Result<arrow::FieldVector> columns_of(const Schema& record, Maps maps);

// A field that the writer has and the reader lacks, at any depth.
std::optional<std::string> unread_field(const Schema& writer, const Schema& reader);

}  // namespace penstock::avro
