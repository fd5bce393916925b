#include "sources/file/key_list.h"

#include <algorithm>
#include <array>
#include <functional>
#include <ranges>
#include <span>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/address.h"
#include "base/text/hex.h"
#include "base/text/text.h"
#include "lookup/columns.h"
#include "lookup/key_text.h"
#include "sources/file/readers/csv_layout.h"
#include "sources/file/readers/json_keys.h"

namespace penstock::sources::file {
namespace {

constexpr std::size_t kMostLinesAboveHeader = 20;
constexpr std::string_view kUseAnyText = "correct it; if it is meant so, use --any-text";

// Web pages and spreadsheets leave more than spaces around what is copied from them.
std::string_view strip(std::string_view text) {
  constexpr auto kBlanks = std::to_array<std::string_view>(
      {" ", "\t", "\n", "\v", "\f", "\r", "\u00a0", "\u200b", "\u200e", "\u2060", "\ufeff"});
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

// CSV's own quotes are gone. These are from code, or from a spreadsheet that keeps text as text.
std::string_view unwrap(std::string_view value) {
  value = strip(value);
  for (const std::string_view opening : {"'", "=\""}) {
    if (value.size() > opening.size() && value.starts_with(opening) &&
        value.ends_with(opening.back())) {
      return strip(value.substr(opening.size(), value.size() - opening.size() - 1));
    }
  }
  // No such mark is part of an address, so even a stray one can go.
  for (std::string_view inner = value; inner.size() > kAddressLength;) {
    constexpr std::string_view kMarks = "\"',;";
    const std::size_t size = inner.size();
    if (kMarks.contains(inner.front())) inner.remove_prefix(1);
    if (kMarks.contains(inner.back())) inner.remove_suffix(1);
    if (inner.size() == size) break;
    inner = strip(inner);
    if (is_address(inner)) return inner;
  }
  return value;
}

bool holds_address(std::string_view value) { return is_address(unwrap(value)); }

// "Customer ID" and customerId are customer_id.
const std::string* field_named(std::string_view name, std::span<const std::string> fields) {
  const auto letters = [](std::string_view text) {
    std::string kept = ascii_lower(text);
    std::erase_if(kept, [](char c) { return c == ' ' || c == '_' || c == '-'; });
    return kept;
  };
  auto found = std::ranges::find(fields, name);
  if (found == fields.end()) found = std::ranges::find(fields, letters(name), letters);
  return found == fields.end() ? nullptr : &*found;
}

// Checks each key, and that addresses have no other keys among them.
class KeyCollector {
 public:
  KeyCollector(bool any_text, const CheckValue& check) : any_text_(any_text), check_(check) {}

  // `cells` has one for each of the `fields`.
  Result<> add(std::string_view text, const std::string& place, std::span<const std::string> fields,
               std::span<const std::string_view> cells) {
    if (!fields.empty()) list_.values.emplace_back();
    for (const auto& [field, cell] : std::views::zip(fields, cells)) {
      std::string value(strip(cell).starts_with("=\"") ? unwrap(cell) : strip(cell));
      if (value.contains("\uFFFD") || value.contains('\0'))
        return fail(fmt::format("{}: {} is not UTF-8 text", place, shown(value)),
                    "save the list as CSV in UTF-8");
      if (!value.empty() && check_)
        value = TRY(during(check_(field, value), [&] { return place; }));
      lookup::pack(list_.values.back(), value.empty() ? lookup::Value() : value);
    }
    std::string key = TRY(during(clean_key(text, any_text_), [&] { return place; }));
    if (is_address(key)) {
      has_address_ = true;
    } else if (first_other_.empty()) {
      first_other_ = fmt::format("{}: {}", place, shown(key));
    }
    if (has_address_ && !first_other_.empty() && !any_text_) {
      return fail(fmt::format("{} is not an address, as others are", first_other_),
                  fmt::format("{}; --column NAME skips all above the header", kUseAnyText));
    }
    list_.keys.push_back(std::move(key));
    return {};
  }

  KeyList finish() && { return std::move(list_); }

 private:
  bool any_text_;
  const CheckValue& check_;
  bool has_address_ = false;
  std::string first_other_;
  KeyList list_;
};

using Row = CsvSample::Row;

bool is_filled(const std::string& value) { return !unwrap(value).empty(); }
bool has_address(const Row& row) { return std::ranges::any_of(row.values, holds_address); }

struct Column {
  std::optional<std::size_t> index;  // Empty: each line must have only one value.
  bool is_chosen = false;            // For its addresses, which no other column may then have.
  const Row* header = nullptr;
};

std::unexpected<Error> needs_column(const Row& row) {
  return fail(fmt::format("line {} has {} columns: {}", row.record.line, row.values.size(),
                          shown(fmt::to_string(fmt::join(row.values, ", ")))),
              "choose one with --column NAME or --column NUMBER, or put each key on its own line");
}

Result<std::string_view> cell_of(const Row& row, const Column& column) {
  const auto& values = row.values;
  if (!column.index) {
    if (std::ranges::count_if(values, is_filled) > 1) return needs_column(row);
    const auto only = std::ranges::find_if(values, is_filled);
    return only == values.end() ? std::string_view() : unwrap(*only);
  }
  const std::size_t index = *column.index;
  for (std::size_t i = 0; column.is_chosen && i < values.size(); ++i) {
    if (i != index && holds_address(values[i])) return needs_column(row);
  }
  if (index < values.size() && is_filled(values[index])) return unwrap(values[index]);
  return fail(fmt::format("line {} has nothing in column {}", row.record.line, index + 1),
              "fill it in, or delete the line");
}

Result<Column> find_named_column(const CsvSample& sample, const std::string& name) {
  std::vector<std::string> seen;
  for (const Row& row : sample.rows | std::views::take(kMostLinesAboveHeader + 1)) {
    const auto& values = row.values;
    const auto is_it = [&](const std::string& each) {
      return equals_ignoring_case(unwrap(each), name);
    };
    if (std::ranges::count_if(values, is_it) > 1) {
      return fail(fmt::format("line {}: several columns are named '{}'", row.record.line, name),
                  "give --column its number");
    }
    if (const auto found = std::ranges::find_if(values, is_it); found != values.end()) {
      return Column{.index = found - values.begin(), .header = &row};
    }
    if (values.size() > seen.size()) seen = values;
  }
  return fail(fmt::format("no header names a column '{}'", name),
              "give --column a name or a number from 1; " + suggest(name, seen));
}

bool looks_like_header(std::string_view first, std::string_view second) {
  constexpr auto kUsual = std::to_array<std::string_view>(
      {"account", "address", "addresses", "contract", "hash", "id", "key", "keys", "name", "pool",
       "token", "value", "wallet", "wallets"});
  if (first.empty() || is_damaged_address(first)) return false;
  const std::string lower = ascii_lower(first);
  const auto last_word = std::string_view(lower).substr(lower.find_last_of(" _") + 1);
  if (std::ranges::contains(kUsual, last_word)) return true;
  // pandas calls a column without a name 0.
  return ascii_lower(second).starts_with("0x") && !lower.contains("0x") && !first.contains('.') &&
         (first == "0" || first.front() < '0' || first.front() > '9');
}

// The row below the titles. Addresses show it even where there is only one column: titles, a gap or
// a comment's end, the header, and then they begin.
std::size_t below_titles(const CsvSample& sample) {
  const auto& rows = sample.rows;
  const auto first =
      static_cast<std::size_t>(std::ranges::find_if(rows, has_address) - rows.begin());
  const auto may_be_key = [](const Row& row) {
    return ascii_lower(row.record.text).contains("0x") || is_damaged_address(row.record.text);
  };
  if (first < 2 || first == rows.size()) return find_header(sample);
  const bool is_parted =
      sample.is_set_off(first - 2) || rows[first - 2].record.text.starts_with('#');
  const auto above = std::span(rows).first(first - 1);
  // Below what may itself be the header, a row without an address is a mistake.
  const bool has_header_above = std::ranges::any_of(above, [&](const Row& row) {
    return row.filled() == rows[first].filled() && !row.record.text.contains(' ');
  });
  const bool are_titles = is_parted && !has_header_above && std::ranges::none_of(above, may_be_key);
  return are_titles ? first - 1 : find_header(sample);
}

Result<Column> find_column(const CsvSample& sample, const ListOptions& options) {
  const auto number = parse_int64(options.column);
  if (!options.column.empty() && !(number > 0)) return find_named_column(sample, options.column);
  const auto& rows = sample.rows;
  const auto has_several = [](const Row& row) {
    return std::ranges::count_if(row.values, is_filled) > 1;
  };
  const std::size_t top = options.has_header ? 0 : below_titles(sample);
  const auto with_address = std::ranges::find_if(rows, has_address);
  Column column;
  if (number) {
    column.index = *number - 1;
  } else if (with_address != rows.end() &&
             std::ranges::any_of(rows | std::views::drop(top), has_several)) {
    const auto& values = with_address->values;
    column = {std::ranges::find_if(values, holds_address) - values.begin(), /*is_chosen=*/true};
  }
  if (rows.empty() || options.has_header == false) return column;
  if (options.has_header ||
      looks_like_header(TRY(cell_of(rows[top], column)),
                        top + 1 < rows.size() ? TRY(cell_of(rows[top + 1], column)) : "")) {
    column.header = &rows[top];
  }
  return column;
}

// Where a header names the fields.
struct Fields {
  const Row* header = nullptr;
  std::vector<std::string> names;
  std::vector<std::size_t> indexes;
};

Result<Fields> find_fields(const CsvSample& sample, std::span<const std::string> wanted) {
  for (const Row& row : sample.rows | std::views::take(kMostLinesAboveHeader + 1)) {
    if (has_address(row)) break;
    Fields fields{&row};
    for (std::size_t index = 0; index < row.values.size(); ++index) {
      const std::string* field = field_named(unwrap(row.values[index]), wanted);
      if (field == nullptr) continue;
      if (std::ranges::contains(fields.names, *field)) {
        return fail(fmt::format("line {}: several columns are named '{}'", row.record.line, *field),
                    "rename all but one");
      }
      fields.names.push_back(*field);
      fields.indexes.push_back(index);
    }
    if (!fields.names.empty() && row.filled() > 1) return fields;
  }
  return Fields();
}

// Beside the fields, it is the only column, or the only one with addresses.
Result<Column> find_column_beside(const Fields& fields, const CsvSample& sample) {
  const Row& header = *fields.header;
  const auto below = std::span(sample.rows).subspan(&header - sample.rows.data() + 1);
  std::vector<std::size_t> others;
  std::vector<std::size_t> with_addresses;
  for (std::size_t index = 0; index < header.values.size(); ++index) {
    if (std::ranges::contains(fields.indexes, index)) continue;
    if (is_filled(header.values[index])) others.push_back(index);
    const auto has_one = [&](const Row& row) {
      return index < row.values.size() && holds_address(row.values[index]);
    };
    if (std::ranges::any_of(below, has_one)) with_addresses.push_back(index);
  }
  const auto& chosen = with_addresses.empty() ? others : with_addresses;
  if (chosen.size() != 1) return needs_column(header);
  return Column{.index = chosen.front(), .header = &header};
}

Result<KeyList> parse_csv(std::string_view text, const ListOptions& options,
                          const CheckValue& check) {
  // The sample leaves out a last line without an end, which a source's writer may yet add to.
  const std::string ended = text.ends_with('\n') ? "" : std::string(text) + '\n';
  TextLines lines = TRY(TextLines::of(ended.empty() ? text : ended));
  CsvSample sample = TRY(sample_csv(lines));
  // Keys that are made of parts often have bars between them.
  if (sample.delimiter == '|' && options.column.empty() &&
      (options.any_text || std::ranges::none_of(sample.rows, has_address))) {
    sample = TRY(sample_csv(lines, ";\t"));
  }
  const Fields fields =
      options.has_header == false ? Fields() : TRY(find_fields(sample, options.fields));
  Column column = fields.header != nullptr && options.column.empty()
                      ? TRY(find_column_beside(fields, sample))
                      : TRY(find_column(sample, options));
  if (fields.header != nullptr) column.header = fields.header;
  TRY(lines.seek(column.header != nullptr ? column.header->end : sample.start));
  KeyCollector keys(options.any_text, check);
  bool has_unread_columns = false;
  for (Row row;;) {
    TRY(read_record(lines, sample.delimiter, row.record));
    if (row.record.state == CsvRecord::State::kNone) break;
    const std::string place = fmt::format("line {}", row.record.line);
    if (row.record.state == CsvRecord::State::kInQuotes) {
      return fail(place + ": a quote is not closed", "quote the whole value, or none of it");
    }
    row.values = TRY(values_of(row.record.text, sample.delimiter));
    if (std::ranges::none_of(row.values, is_filled)) continue;
    if (fields.header != nullptr &&
        std::ranges::any_of(row.values | std::views::drop(fields.header->values.size()),
                            is_filled)) {
      return fail(place + " has more values than the header has names",
                  fmt::format("put quotes around a value that has a {:?} in it", sample.delimiter));
    }
    std::vector<std::string_view> cells;
    cells.reserve(fields.indexes.size());
    for (const std::size_t index : fields.indexes)
      cells.push_back(index < row.values.size() ? std::string_view(row.values[index]) : "");
    has_unread_columns |=
        std::ranges::count_if(row.values, is_filled) >
        1 + std::ranges::count_if(cells, [](auto cell) { return !unwrap(cell).empty(); });
    TRY(keys.add(TRY(cell_of(row, column)), place, fields.names, cells));
  }
  KeyList list = std::move(keys).finish();
  if (column.is_chosen) list.chosen_column = std::to_string(*column.index + 1);
  if (column.header != nullptr) list.header_line = column.header->record.line;
  list.fields = fields.names;
  list.has_unread_columns = has_unread_columns;
  return list;
}

Result<KeyList> parse_json(std::string_view text, const ListOptions& options,
                           const CheckValue& check) {
  KeyCollector keys(options.any_text, check);
  // An object may leave out a field, so only the whole list shows which it has.
  std::vector<bool> is_found(options.fields.size());
  bool has_unread_columns = false;
  const auto take = [&](std::string_view key, const std::string& place,
                        const Cell* owner) -> Result<> {
    std::vector<std::string_view> cells(options.fields.size());
    std::size_t read = 1;
    for (const Cell& member : owner != nullptr ? owner->members : std::span<const Cell>()) {
      const std::string* field = field_named(member.name, options.fields);
      if (field == nullptr) continue;
      if (holds_items(member, /*is_item=*/false) && member.kind == Cell::Kind::kObject) {
        return fail(fmt::format("'{}' has the values of all keys", *field),
                    "write an object for each key, as orient='records' does in pandas");
      }
      const std::size_t index = field - options.fields.data();
      is_found[index] = true;
      cells[index] = member.kind == Cell::Kind::kNull ? "" : member.text;
      ++read;
    }
    has_unread_columns |= owner != nullptr && owner->members.size() > read;
    return keys.add(key, place, options.fields, cells);
  };
  const std::string field = TRY(read_json_keys(
      text, options.column,
      [&](std::string_view name, std::string_view value) {
        return is_address(strip(value)) && field_named(name, options.fields) == nullptr;
      },
      take));
  KeyList list = std::move(keys).finish();
  for (const auto& [name, found] : std::views::zip(options.fields, is_found)) {
    if (found) list.fields.push_back(name);
  }
  for (std::string& values : list.values) {
    const std::string all = std::exchange(values, {});
    for (std::size_t index = 0; index < is_found.size(); ++index) {
      if (is_found[index]) lookup::pack(values, lookup::unpack(all, index));
    }
  }
  list.chosen_column = options.column.empty() ? field : "";
  list.has_unread_columns = has_unread_columns;
  return list;
}

}  // namespace

Result<std::string> clean_key(std::string_view typed, bool any_text) {
  const std::string_view key = strip(typed);
  if (is_address(key)) return ascii_lower(key);
  if (key.empty()) return fail("a key is empty", "leave it out");
  if (key.size() > lookup::kMaxKeyBytes) {
    return fail(fmt::format("{} is over the limit of {} bytes", shown(key), lookup::kMaxKeyBytes),
                "store and check a hash of it");
  }
  if (key.contains('\0') || key.contains("\uFFFD") ||
      find_invalid_utf8(key) != std::string_view::npos) {
    return fail(fmt::format("{} is not UTF-8 text", shown(key)), "save the list as CSV in UTF-8");
  }
  if (!any_text && is_damaged_address(key)) {
    return fail(fmt::format("{} is not an address, which is 0x and 40 hex digits", shown(key)),
                std::string(kUseAnyText));
  }
  return std::string(key);
}

Result<KeyList> parse_key_list(std::string_view text, const ListOptions& options,
                               const CheckValue& check) {
  return starts_as_json(text) ? parse_json(text, options, check) : parse_csv(text, options, check);
}

}  // namespace penstock::sources::file
