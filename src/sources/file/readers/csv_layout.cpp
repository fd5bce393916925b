#include "sources/file/readers/csv_layout.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <tuple>
#include <utility>

#include <arrow/csv/options.h>
#include <arrow/csv/parser.h>
#include <fmt/format.h>

#include "base/text/text.h"
#include "formats/cells.h"

namespace penstock::sources::file {
namespace {

using State = CsvRecord::State;

constexpr std::size_t kSampleRecords = 40;
constexpr auto kHeaderRemedy = "put the column names on the first line, each different";

// Appends a line, without the spaces before opening quotes. Returns whether it ends in quotes.
bool append_line(std::string& out, std::string_view line, char delimiter, bool in_quotes) {
  if (!line.contains('"')) {
    out += line;
    return in_quotes;
  }
  for (bool at_start = !in_quotes; !line.empty();) {
    if (at_start) {
      const std::size_t first = line.find_first_not_of(' ');
      in_quotes = first != std::string_view::npos && line[first] == '"';
      if (in_quotes) {
        out += '"';
        line.remove_prefix(first + 1);
      }
    }
    const std::size_t end = line.find(in_quotes ? '"' : delimiter);
    if (end == std::string_view::npos) break;
    const bool is_doubled = in_quotes && line.substr(end).starts_with(R"("")");
    const std::size_t taken = end + (is_doubled ? 2 : 1);
    out += line.substr(0, taken);
    line.remove_prefix(taken);
    at_start = !in_quotes;
    in_quotes = is_doubled;
  }
  out += line;
  return in_quotes;
}

Result<CsvSample> take_sample(TextLines& lines, Place start, char delimiter) {
  TRY(lines.seek(start));
  CsvSample sample{delimiter, start};
  std::map<std::size_t, int> widths;
  for (CsvRecord record; sample.rows.size() < kSampleRecords;) {
    // With the right delimiter, the same failure is met again when the rows are read.
    if (!read_record(lines, delimiter, record)) break;
    // Half a row must not decide how the others are read.
    if (record.state != State::kEnded && (record.state != State::kNotEnded || !widths.empty())) {
      break;
    }
    sample.rows.push_back({record, TRY(values_of(record.text, delimiter)), lines.place()});
    ++widths[sample.rows.back().values.size()];
  }
  for (int most = 0; const auto& [width, count] : widths) {
    if (count < most) continue;
    most = count;
    sample.usual_width = width;
    sample.usual_rows = width > 1 ? count : 0;
  }
  return sample;
}

auto merit(const CsvSample& sample) {
  return std::tuple(sample.usual_rows, sample.usual_width,
                    sample.rows.empty() ? 0 : sample.rows.front().values.size());
}

bool looks_like_data(const std::string& value) {
  return is_plain_number(value) || value.starts_with("0x");
}

Result<> check_names(const CsvLayout& layout) {
  const auto refuse = [&](const std::string& problem, const char* remedy) {
    return fail(fmt::format("line {}{}", layout.header.line, problem), remedy);
  };
  TRY(check_has_no_nul(layout.header.text, layout.header.line));
  const auto& names = layout.names;
  if (names.size() > kMaxFields) {
    return refuse(fmt::format(" names over {} columns", kMaxFields), kHeaderRemedy);
  }
  const bool is_all_data = !names.empty() && std::ranges::all_of(names, looks_like_data);
  for (auto name = names.begin(); name != names.end(); ++name) {
    if (is_all_data || (name->starts_with("0x") && name->size() >= 42)) {
      return refuse(" holds data, not the names of the columns", kHeaderRemedy);
    }
    if (!name->empty() && std::find(names.begin(), name, *name) != name) {
      return refuse(fmt::format(": column {} has no name of its own", name - names.begin() + 1),
                    kHeaderRemedy);
    }
  }
  return {};
}

}  // namespace

Result<> read_record(TextLines& lines, char delimiter, CsvRecord& record) {
  const auto is_filler = [&](char c) { return c == delimiter || c == ' ' || c == '\t'; };
  record.text.clear();
  for (bool in_quotes = false;;) {
    if (!in_quotes) record.line = lines.place().line;
    const auto line = TRY(lines.next());
    if (!line) {
      record.state = in_quotes ? State::kInQuotes : State::kNone;
      return {};
    }
    if (!in_quotes && std::ranges::all_of(line->text, is_filler)) continue;
    in_quotes = append_line(record.text, line->text, delimiter, in_quotes);
    if (!in_quotes) {
      record.state = line->is_ended ? State::kEnded : State::kNotEnded;
      return {};
    }
    record.text += '\n';
    if (record.text.size() > kMaxRowBytes) {
      return fail(fmt::format("line {}: a quote is not closed within {} MiB", record.line,
                              kMaxRowBytes >> 20U),
                  "close it, and double each quote inside a quoted value");
    }
  }
}

Result<std::vector<std::string>> values_of(const std::string& record, char delimiter) {
  arrow::csv::ParseOptions options;
  options.delimiter = delimiter;
  options.newlines_in_values = true;
  arrow::csv::BlockParser parser(options, /*num_cols=*/-1, /*first_row=*/-1, /*max_num_rows=*/1);
  std::uint32_t parsed_bytes = 0;
  TRY(parser.ParseFinal(record, &parsed_bytes));
  std::vector<std::string> values;
  TRY(parser.VisitLastRow([&](const std::uint8_t* bytes, std::uint32_t size, bool /*quoted*/) {
    values.emplace_back(trim({reinterpret_cast<const char*>(bytes), size}));
    return arrow::Status::OK();
  }));
  return values;
}

std::ptrdiff_t CsvSample::Row::filled() const {
  return std::ranges::count_if(values, [](const std::string& each) { return !each.empty(); });
}

// Excel's "sep=;" names the delimiter.
Result<CsvSample> sample_csv(TextLines& lines, std::string_view others) {
  TRY(lines.seek({}));
  if (const auto first = TRY(lines.next())) {
    std::string_view text = first->text;
    if (text.starts_with('"') && text.ends_with('"')) text = text.substr(1, text.size() - 2);
    if (text.size() >= 5 && equals_ignoring_case(text.substr(0, 4), "sep=") &&
        text.find_first_not_of(text[4], 4) == std::string_view::npos) {
      return take_sample(lines, lines.place(), text[4]);
    }
  }
  CsvSample best = TRY(take_sample(lines, {}, ','));
  for (const char delimiter : others) {
    CsvSample other = TRY(take_sample(lines, {}, delimiter));
    // A single column may well hold lists written with bars.
    if (delimiter == '|' && (other.rows.empty() || other.rows[0].values.size() == 1)) continue;
    if (merit(other) > merit(best)) best = std::move(other);
  }
  return best;
}

// Whatever is skipped must plainly not be a header, or a row of data would become the header.
std::size_t find_header(const CsvSample& sample) {
  const auto& rows = sample.rows;
  if (sample.usual_width == 1) return 0;
  bool has_doubtful_line = false;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const CsvSample::Row& row = rows[i];
    const bool is_full = row.values.size() + 1 >= sample.usual_width && row.filled() > 1 &&
                         row.filled() * 2 > static_cast<std::ptrdiff_t>(sample.usual_width);
    const bool is_set_off = sample.is_set_off(i);
    const bool is_comment = row.record.text.starts_with('#');
    // As in "Account:,12345".
    const bool is_labelled_value = is_set_off && row.values.front().ends_with(':');
    if (is_full && !is_labelled_value &&
        (row.values.size() == sample.usual_width || !(is_set_off || is_comment))) {
      return has_doubtful_line || std::ranges::any_of(row.values, looks_like_data) ? 0 : i;
    }
    const bool is_phrase = row.filled() == 1 && row.values.front().contains(' ');
    const bool is_padded = row.filled() == 1 && row.values.size() > 2;
    has_doubtful_line =
        !is_set_off && (has_doubtful_line || !(is_comment || is_phrase || is_padded));
  }
  return 0;
}

Result<CsvLayout> read_layout(TextLines& lines) {
  CsvSample sample = TRY(sample_csv(lines));
  CsvLayout layout;
  if (sample.delimiter != ',' && sample.usual_width > 1 &&
      sample.rows[find_header(sample)].values.size() == 1) {
    layout.guess = fmt::format(
        "it is read as one column, though its rows hold {:?}; if line {} is a title, delete it",
        sample.delimiter, sample.rows[0].record.line);
    sample = TRY(take_sample(lines, sample.start, ','));
  }
  layout.delimiter = sample.delimiter;
  if (sample.rows.empty()) {
    TRY(lines.seek({}));
    return layout;
  }
  const std::size_t index = find_header(sample);
  const CsvSample::Row& header = sample.rows[index];
  layout.names = header.values;
  layout.header = header.record;
  if (index > 0) {
    layout.guess = fmt::format("line {} is taken for the header, and what is above it for a title",
                               header.record.line);
  }
  // Only the rows, or only the header, may end with a delimiter. Then all rows must be alike.
  if (index + 1 < sample.rows.size()) {
    const auto& first = sample.rows[index + 1].values;
    const auto& longer = first.size() > layout.names.size() ? first : header.values;
    const std::size_t common = std::min(first.size(), layout.names.size());
    if (std::ranges::all_of(longer | std::views::drop(common), &std::string::empty)) {
      layout.names.resize(first.size());
    }
    // pandas and R leave the column of row labels unnamed.
    if (layout.names.front().empty() && !first.front().empty() &&
        std::ranges::none_of(layout.names, looks_like_data)) {
      layout.names.front() = "column_1";
    }
  }
  TRY(check_names(layout));
  TRY(lines.seek(header.end));
  return layout;
}

}  // namespace penstock::sources::file
