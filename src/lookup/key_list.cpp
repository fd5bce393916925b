#include "lookup/key_list.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/address.h"
#include "base/hex.h"
#include "base/text.h"
#include "lookup/key_text.h"

namespace penstock::lookup {
namespace {

constexpr std::string_view kDelimiters = ",;\t";
constexpr std::size_t kMostLinesAboveHeader = 20;
constexpr std::string_view kUseAnyText = "correct it; if it is meant so, use --any-text";

// Web pages and spreadsheets leave more than spaces around what is copied from them.
std::string_view strip(std::string_view text) {
  constexpr auto kBlanks = std::to_array<std::string_view>(
      {" ", "\t", "\n", "\u00a0", "\u200b", "\u200e", "\u2060", "\ufeff"});
  for (std::size_t before = 0; std::exchange(before, text.size()) != text.size();) {
    for (const std::string_view blank : kBlanks) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

std::string shown(std::string_view text) {
  constexpr std::size_t kLongest = 80;
  return fmt::format("{:?}{}", text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
}

// Such a key would never match, and nobody would notice.
bool is_damaged_address(std::string_view key) {
  if (is_address(key)) return false;
  const bool has_prefix = key.starts_with("0x") || key.starts_with("0X");
  if (has_prefix &&
      ((key.size() >= 39 && key.size() <= 45) || key.contains("..") || key.contains("…"))) {
    return true;
  }
  // Without its prefix, or with more text around it.
  std::size_t digits = 0;
  for (const char c : key) {
    if (hex_digit_value(c) < 0 && digits == 40) return true;
    digits = hex_digit_value(c) < 0 ? 0 : digits + 1;
  }
  return digits == 40;
}

struct Record {
  std::size_t line = 0;
  std::vector<std::string> cells;  // The last is not empty.
};

// The lines that are not blank, split as in CSV.
class Records {
 public:
  Records(std::string_view text, bool has_columns) : rest_(text) {
    if (text.size() > 5 && text.starts_with("sep=") && text[5] == '\n') {
      delimiter_ = text[4];
      rest_.remove_prefix(5);
      return;
    }
    std::string unquoted;
    for (bool quoted = false; const char c : text.substr(0, 4096)) {
      quoted = quoted != (c == '"');
      if (!quoted) unquoted += c;
    }
    // In a plain list, a tab at a line's start or end is a stray blank.
    const auto uses = [&](char delimiter) {
      const auto has_it = [&](std::string_view line) {
        return (has_columns ? line : trim(line)).contains(delimiter);
      };
      return std::ranges::count_if(split(unquoted, '\n'), has_it);
    };
    delimiter_ = std::ranges::max(kDelimiters, {}, uses);
  }

  Result<std::optional<Record>> next() {
    while (!rest_.empty()) {
      Record record{line_};
      for (bool more = true; more;) {
        record.cells.push_back(TRY(cell()));
        more = rest_.starts_with(delimiter_);
        rest_.remove_prefix(rest_.empty() ? 0 : 1);
      }
      ++line_;
      while (!record.cells.empty() && record.cells.back().empty()) record.cells.pop_back();
      if (!record.cells.empty()) return record;
    }
    return std::nullopt;
  }

 private:
  std::string_view take_plain() {
    const std::array ends{delimiter_, '\n'};
    const std::string_view plain =
        rest_.substr(0, rest_.find_first_of(ends.data(), 0, ends.size()));
    rest_.remove_prefix(plain.size());
    return strip(plain);
  }

  Result<std::string> cell() {
    const std::string_view whole = rest_;
    const std::string_view plain = take_plain();
    if (plain.size() > 1 && plain.front() == '\'' && plain.back() == '\'') {
      return std::string(strip(plain.substr(1, plain.size() - 2)));
    }
    // Spreadsheets write ="..." to keep text from becoming a number.
    if (!plain.starts_with('"') && !plain.starts_with("=\"")) return std::string(plain);

    rest_ = whole.substr(whole.find('"') + 1);
    std::string text;
    for (bool doubled = true; doubled;) {
      const std::size_t quote = rest_.find('"');
      if (quote == std::string_view::npos) return bad_quotes("a quote is not closed");
      doubled = rest_.substr(quote).starts_with(R"("")");
      text += rest_.substr(0, quote + (doubled ? 1 : 0));
      rest_.remove_prefix(quote + (doubled ? 2 : 1));
    }
    if (!take_plain().empty()) return bad_quotes("there is text after a closing quote");
    line_ += std::ranges::count(text, '\n');
    return std::string(strip(text));
  }

  std::unexpected<Error> bad_quotes(std::string_view what) const {
    return fail(fmt::format("line {}: {}", line_, what), "quote the whole value, or none of it");
  }

  std::string_view rest_;
  char delimiter_ = ',';
  std::size_t line_ = 1;
};

struct Column {
  std::optional<std::size_t> index;  // Empty: each line must have only one.
  std::size_t header_line = 0;
};

// Moves `records` past the header.
Result<Column> find_named_column(Records& records, const std::string& name) {
  std::vector<std::string> seen;
  for (std::size_t tries = 0; tries <= kMostLinesAboveHeader; ++tries) {
    const auto record = TRY(records.next());
    if (!record) break;
    const auto& cells = record->cells;
    const auto is_it = [&](const std::string& cell) { return equals_ignoring_case(cell, name); };
    if (std::ranges::count_if(cells, is_it) > 1) {
      return fail(fmt::format("line {}: several columns are named '{}'", record->line, name),
                  "give --column its number");
    }
    if (const auto found = std::ranges::find_if(cells, is_it); found != cells.end()) {
      return Column{found - cells.begin(), record->line};
    }
    if (cells.size() > seen.size()) seen = cells;
  }
  return fail(fmt::format("no header names a column '{}'", name),
              "give --column a name or a number from 1; " + suggest(name, seen));
}

Result<std::string_view> cell_of(const Record& record, const Column& column) {
  if (!column.index && record.cells.size() > 1) {
    return fail(
        fmt::format("line {} has {} columns: {}", record.line, record.cells.size(),
                    shown(fmt::to_string(fmt::join(record.cells, ", ")))),
        "choose one with --column NAME or --column NUMBER, or put each key on its own line");
  }
  const std::size_t index = column.index.value_or(0);
  if (index < record.cells.size() && !record.cells[index].empty()) return record.cells[index];
  return fail(fmt::format("line {} has nothing in column {}", record.line, index + 1),
              "fill it in, or delete the line");
}

bool looks_like_header(std::string_view first, std::string_view second) {
  constexpr auto kUsual = std::to_array<std::string_view>(
      {"account", "address", "addresses", "contract", "hash", "id", "key", "keys", "name", "pool",
       "token", "value", "wallet", "wallets"});
  const std::string lower = ascii_lower(first);
  const auto last_word = std::string_view(lower).substr(lower.find_last_of(" _") + 1);
  if (std::ranges::contains(kUsual, last_word) && !is_damaged_address(first)) return true;
  return ascii_lower(second).starts_with("0x") && !lower.contains("0x") && !first.contains('.') &&
         (first.front() < '0' || first.front() > '9') && !is_damaged_address(first);
}

Result<Column> find_column(Records& records, const ListOptions& options) {
  const auto number = parse_int64(options.column);
  if (!options.column.empty() && !(number > 0)) return find_named_column(records, options.column);
  Column column;
  if (number) column.index = *number - 1;
  Records ahead = records;
  const auto first = TRY(ahead.next());
  const Records after_first = ahead;
  if (!first || options.has_header == false) return column;
  if (!options.has_header) {
    const auto second = TRY(ahead.next());
    const std::string_view top = TRY(cell_of(*first, column));
    if (!looks_like_header(top, second ? TRY(cell_of(*second, column)) : "")) return column;
  }
  records = after_first;
  column.header_line = first->line;
  return column;
}

}  // namespace

Result<std::string> clean_key(std::string_view typed, bool any_text) {
  const std::string_view key = strip(typed);
  if (is_address(key)) return ascii_lower(key);
  if (key.empty()) return fail("a key is empty", "leave it out");
  if (key.size() > kMaxKeyBytes) {
    return fail(fmt::format("{} is over the limit of {} bytes", shown(key), kMaxKeyBytes),
                "store and check a hash of it");
  }
  if (key.contains('\0') || find_invalid_utf8(key) != std::string_view::npos) {
    return fail(fmt::format("{} is not UTF-8 text", shown(key)), "save the list as CSV in UTF-8");
  }
  if (!any_text && is_damaged_address(key)) {
    return fail(fmt::format("{} is not an address, which is 0x and 40 hex digits", shown(key)),
                std::string(kUseAnyText));
  }
  return std::string(key);
}

Result<KeyList> parse_key_list(std::string_view text, const ListOptions& options) {
  Records records(text, !options.column.empty());
  const Column column = TRY(find_column(records, options));
  KeyList list{.header_line = column.header_line};
  bool has_address = false;
  std::optional<std::pair<std::size_t, std::string>> first_other;
  while (const auto record = TRY(records.next())) {
    const std::string_view cell = TRY(cell_of(*record, column));
    std::string key = TRY(during(clean_key(cell, options.any_text),
                                 [&] { return fmt::format("line {}", record->line); }));
    if (is_address(key)) {
      has_address = true;
    } else if (!first_other) {
      first_other = {record->line, key};
    }
    if (has_address && first_other && !options.any_text) {
      return fail(fmt::format("line {}: {} is not an address, as other lines are",
                              first_other->first, shown(first_other->second)),
                  fmt::format("{}; --column NAME skips all above the header", kUseAnyText));
    }
    list.keys.push_back(std::move(key));
  }
  return list;
}

}  // namespace penstock::lookup
