#include <algorithm>
#include <utility>

#include <arrow/csv/options.h>
#include <arrow/csv/parser.h>
#include <fmt/format.h>

#include "base/text/text.h"
#include "sources/file/readers/csv_layout.h"
#include "sources/file/readers/file_reader.h"

namespace penstock::sources::file {
namespace {

using State = CsvRecord::State;

Cell cell_of(std::string_view text, bool quoted) {
  const auto is_blank = [](char c) { return static_cast<unsigned char>(c) <= ' '; };
  if (!quoted && !text.empty() && (is_blank(text.front()) || is_blank(text.back()))) {
    text = trim(text);
  }
  if (text.empty()) return {quoted ? Cell::Kind::kEmpty : Cell::Kind::kNull};
  // Spreadsheets write ="..." to keep text from becoming a number.
  if (text.size() > 2 && text.starts_with("=\"") && text.find('"', 2) == text.size() - 1) {
    return {.kind = Cell::Kind::kText, .text = text.substr(2, text.size() - 3)};
  }
  if (is_plain_number(text)) return {.kind = Cell::Kind::kNumber, .text = text};
  const bool is_boolean = text.size() <= 5 && (equals_ignoring_case(text, "true") ||
                                               equals_ignoring_case(text, "false"));
  return {.kind = is_boolean ? Cell::Kind::kBoolean : Cell::Kind::kText, .text = text};
}

Result<std::shared_ptr<arrow::csv::BlockParser>> split_values(const CsvLayout& layout,
                                                              const Chunk& chunk) {
  const auto wrong = std::make_shared<std::optional<arrow::csv::InvalidRow>>();
  arrow::csv::ParseOptions options;
  options.delimiter = layout.delimiter;
  options.newlines_in_values = true;
  options.invalid_row_handler = [wrong](const arrow::csv::InvalidRow& row) {
    wrong->emplace(row);
    return arrow::csv::InvalidRowResult::Error;
  };
  auto parser = std::make_shared<arrow::csv::BlockParser>(
      options, static_cast<std::int32_t>(layout.names.size()), /*first_row=*/1,
      static_cast<std::int32_t>(chunk.size() + 1));
  std::uint32_t parsed_bytes = 0;
  const arrow::Status status = parser->ParseFinal(chunk.text, &parsed_bytes);
  if (const auto& row = *wrong) {
    return fail(
        fmt::format("{} has {} value{} where {} {} expected, going by the header on line {}",
                    chunk.where(row->number - 1), row->actual_columns,
                    row->actual_columns == 1 ? "" : "s", row->expected_columns,
                    row->expected_columns == 1 ? "is" : "are", layout.header.line),
        fmt::format("give each row a value for each column, and quote those that hold {:?}; delete "
                    "titles, notes and totals",
                    layout.delimiter));
  }
  TRY(status);
  if (parser->num_rows() != chunk.size()) {
    return fail(fmt::format("the quotes at or after {} do not pair up", chunk.where(0)));
  }
  return parser;
}

Result<RawTable> parse(const CsvLayout& layout, const Chunk& chunk) {
  RawTable table;
  const auto parser = chunk.size() > 0 ? TRY(split_values(layout, chunk)) : nullptr;
  const auto cells = std::make_shared<std::vector<Cell>>();
  cells->reserve(layout.names.size() * chunk.lines.size());
  table.storage = {parser, cells};
  for (int index = 0; const std::string& name : layout.names) {
    RawColumn column{name};
    column.cells.reserve(chunk.lines.size());
    const auto add = [&](const std::uint8_t* bytes, std::uint32_t size, bool quoted) {
      Cell& cell =
          cells->emplace_back(cell_of({reinterpret_cast<const char*>(bytes), size}, quoted));
      cell.row = static_cast<std::uint32_t>(column.cells.size());
      column.cells.push_back(&cell);
      return arrow::Status::OK();
    };
    if (parser) TRY(parser->VisitColumn(index, add));
    ++index;
    if (!name.empty()) {
      table.columns.push_back(std::move(column));
      continue;
    }
    for (const Cell* cell : column.cells) {
      if (cell->text.empty()) continue;
      return fail(fmt::format("column {} has no name of its own, but {} has a value in it", index,
                              chunk.where(cell->row)),
                  fmt::format("name it on line {}", layout.header.line));
    }
  }
  return table;
}

class CsvReader final : public TextFileReader {
 public:
  CsvReader(TextLines lines, CsvLayout layout)
      : TextFileReader(std::move(lines)),
        layout_(std::make_shared<CsvLayout>(std::move(layout))),
        seed_(hash_of(layout_->header.text, static_cast<unsigned char>(layout_->delimiter))) {
    remarks_.guess = layout_->guess;
  }

  Result<Chunk> next(std::int64_t most_rows, OpenLine open_line) override {
    Chunk chunk{.start = lines_.place()};
    chunk.parse = [layout = layout_](const Chunk& rows) { return parse(*layout, rows); };
    if (layout_->header.state == State::kNotEnded && open_line == OpenLine::kLeave) {
      remarks_.mark_unfinished("its header has no line end");
      chunk.parse = [](const Chunk& /*rows*/) { return RawTable(); };
    }
    // What a writer adds to a row that was met half written is not a row.
    while (remarks_.ending == Ending::kClean && chunk.has_room(most_rows)) {
      TRY(read_record(lines_, layout_->delimiter, record_));
      if (record_.state != State::kEnded && !takes_last(open_line)) break;
      if (layout_->names.empty()) {
        remarks_.mark_unfinished("its header is being written");
        break;
      }
      if (record_.text == layout_->header.text && layout_->names.size() > 1) {
        return fail(fmt::format("line {} repeats the header", record_.line),
                    "delete it; to read several files, put them in one folder");
      }
      chunk.add(record_.line, record_.text, seed_);
    }
    return chunk;
  }

 private:
  bool takes_last(OpenLine open_line) {
    if (lines_.is_cut_short()) {
      remarks_.mark_unfinished(lines_.lack());
    } else if (record_.state == State::kInQuotes) {
      remarks_.mark_unfinished(fmt::format("a quote on line {} is not closed", record_.line));
    } else if (record_.state == State::kNotEnded && open_line == OpenLine::kLeave) {
      remarks_.mark_unfinished(fmt::format("line {} has no line end", record_.line));
    } else if (record_.state == State::kNotEnded) {
      remarks_.ending = Ending::kOpenLine;
    }
    return remarks_.ending == Ending::kOpenLine;
  }

  std::shared_ptr<const CsvLayout> layout_;
  std::uint64_t seed_;
  CsvRecord record_;
};

}  // namespace

Result<std::unique_ptr<FileReader>> open_csv(const std::string& path) {
  TextLines lines = TRY(TextLines::open(path));
  CsvLayout layout = TRY(read_layout(lines));
  return std::make_unique<CsvReader>(std::move(lines), std::move(layout));
}

}  // namespace penstock::sources::file
