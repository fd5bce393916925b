#include <algorithm>

#include <arrow/array/array_base.h>
#include <arrow/csv/options.h>
#include <arrow/csv/parser.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include "base/text.h"
#include "sources/file/cells.h"
#include "sources/file/table_file.h"

namespace penstock::sources::file {
namespace {

// Whichever of the usual ones the header has most of, outside quotes.
char delimiter_of(std::string_view text) {
  std::string unquoted;
  bool quoted = false;
  for (const char c : text.substr(std::min(text.find_first_not_of('\n'), text.size()))) {
    quoted = quoted != (c == '"');
    if (quoted) continue;
    if (c == '\n') break;
    unquoted += c;
  }
  return std::ranges::max(std::string_view(",;\t|"), {},
                          [&](char each) { return std::ranges::count(unquoted, each); });
}

Cell cell_of(std::string_view text, bool quoted) {
  if (!quoted) text = trim(text);
  if (text.empty() && !quoted) return {};
  if (is_plain_number(text)) return {Cell::Kind::kNumber, std::string(text)};
  const bool is_boolean = equals_ignoring_case(text, "true") || equals_ignoring_case(text, "false");
  return {is_boolean ? Cell::Kind::kBoolean : Cell::Kind::kText, std::string(text)};
}

}  // namespace

Result<std::shared_ptr<arrow::RecordBatch>> parse_csv(std::string_view text) {
  constexpr auto kRemedy =
      "put the column names on the first line, and as many values on each other";
  arrow::csv::ParseOptions options;
  options.delimiter = delimiter_of(text);
  options.newlines_in_values = true;
  options.invalid_row_handler = [](const arrow::csv::InvalidRow& row) {
    return trim(row.text).empty() ? arrow::csv::InvalidRowResult::Skip
                                  : arrow::csv::InvalidRowResult::Error;
  };
  arrow::csv::BlockParser parser(options, /*num_cols=*/-1, /*first_row=*/1, INT32_MAX);
  std::uint32_t parsed_bytes = 0;
  if (const auto status = parser.ParseFinal(text, &parsed_bytes); !status.ok()) {
    return fail(status.message(), kRemedy);
  }
  if (parser.num_rows() == 0) return fail("it is empty", kRemedy);

  arrow::FieldVector fields;
  arrow::ArrayVector columns;
  for (int index = 0; index < parser.num_cols(); ++index) {
    std::vector<Cell> cells;
    TRY(parser.VisitColumn(index, [&](const std::uint8_t* bytes, std::uint32_t size, bool quoted) {
      cells.push_back(cell_of({reinterpret_cast<const char*>(bytes), size}, quoted));
      return arrow::Status::OK();
    }));
    const std::string name(trim(cells.front().text));
    if (name.empty() || std::ranges::contains(fields, name, &arrow::Field::name)) {
      return fail(fmt::format("column {} has no name of its own", index + 1), kRemedy);
    }
    std::vector<const Cell*> values;
    for (const Cell& cell : std::span(cells).subspan(1)) values.push_back(&cell);
    columns.push_back(TRY(make_column(values)));
    fields.push_back(arrow::field(name, columns.back()->type()));
  }
  return arrow::RecordBatch::Make(arrow::schema(fields), parser.num_rows() - 1, columns);
}

}  // namespace penstock::sources::file
