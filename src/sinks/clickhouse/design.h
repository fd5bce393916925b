#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <arrow/type_fwd.h>

namespace penstock::sinks::clickhouse {

inline constexpr std::string_view kDeletedColumn = "is_deleted";
inline constexpr std::string_view kTimeColumn = "insert_time";

// What decides which of a key's rows counts.
enum class Mode : std::uint8_t {
  kByTime,     // `insert_time`. A delete is a row.
  kByVersion,  // A column of the input. A delete is a row.
  kMutating,   // Arrival. A delete is a mutation.
};

// The table that a pipeline file asks for.
struct Design {
  std::string database;
  std::string table;
  std::shared_ptr<arrow::Schema> input;
  std::vector<std::string> key;
  bool key_names_a_block = false;  // So a key has one row, whose delete repeats its values.
  Mode mode = Mode::kByTime;
  std::string version{kTimeColumn};
  std::map<std::string, std::string, std::less<>> overrides;

  std::string shown_name() const { return database + "." + table; }
  std::string quoted_name() const;
  bool is_key(std::string_view column) const;
  // The columns that the sink fills itself.
  std::vector<std::string> own_columns() const;
  std::vector<std::string> engine_arguments() const;
  // What follows the column's name in CREATE TABLE.
  std::string definition_of(const std::string& column) const;
  std::string create_statement() const;
};

}  // namespace penstock::sinks::clickhouse
