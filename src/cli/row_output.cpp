#include "cli/row_output.h"

#include <algorithm>
#include <optional>
#include <vector>

#include <arrow/array/array_binary.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/json.h"
#include "base/text/text.h"

namespace penstock::cli {
namespace {

using Field = std::optional<std::string>;

Field field_of(const arrow::Array& column, std::int64_t row) {
  if (column.IsNull(row)) return std::nullopt;
  if (column.type_id() == arrow::Type::STRING) {
    return static_cast<const arrow::StringArray&>(column).GetString(row);
  }
  std::string json;
  append_json_value(json, column, row);
  return json.starts_with('"') ? json.substr(1, json.size() - 2) : json;
}

// The header, then the rows, with `show` applied to every field.
std::vector<std::vector<std::string>> lines_of(const arrow::RecordBatch& rows,
                                               std::string (*show)(const Field&)) {
  std::vector<std::vector<std::string>> lines(rows.num_rows() + 1);
  for (int i = 0; i < rows.num_columns(); ++i) {
    const auto column = rows.column(i);
    lines[0].push_back(show(rows.column_name(i)));
    for (std::int64_t row = 0; row < rows.num_rows(); ++row) {
      lines[row + 1].push_back(show(field_of(*column, row)));
    }
  }
  return lines;
}

// Chain data is written by strangers, so control characters must not reach the terminal.
std::string for_terminal(const Field& field) {
  std::string shown;
  for (const char c : field.value_or("NULL")) {
    const auto byte = static_cast<unsigned char>(c);
    shown += byte < ' ' || byte == 0x7f ? fmt::format("\\x{:02x}", byte) : std::string(1, c);
  }
  return shown;
}

std::string for_csv(const Field& field) {
  if (!field) return "";
  if (!field->empty() && field->find_first_of(",\"\r\n") == std::string::npos) return *field;
  std::string quoted = "\"";
  for (const char c : *field) quoted.append(c == '"' ? 2 : 1, c);
  return quoted += '"';
}

}  // namespace

std::string as_table(const arrow::RecordBatch& rows) {
  auto lines = lines_of(rows, for_terminal);
  std::vector<std::string> rule(rows.num_columns());
  for (const auto& line : lines) {
    for (std::size_t i = 0; i < line.size(); ++i) {
      rule[i].resize(std::max(rule[i].size(), count_characters(line[i])), '-');
    }
  }
  lines.insert(lines.begin() + 1, rule);
  std::string out;
  for (const auto& line : lines) {
    for (std::size_t i = 0; i < line.size(); ++i) {
      out += line[i];
      if (i + 1 < line.size()) out.append(rule[i].size() - count_characters(line[i]) + 2, ' ');
    }
    out += '\n';
  }
  return out;
}

std::string as_json_lines(const arrow::RecordBatch& rows) {
  std::string out;
  for (std::int64_t row = 0; row < rows.num_rows(); ++row) {
    append_json_row(out, rows, row);
    out += '\n';
  }
  return out;
}

std::string as_csv(const arrow::RecordBatch& rows) {
  std::string out;
  for (const auto& line : lines_of(rows, for_csv)) out += fmt::format("{}\n", fmt::join(line, ","));
  return out;
}

}  // namespace penstock::cli
