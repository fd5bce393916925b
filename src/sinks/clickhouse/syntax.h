#pragma once

// The pieces of ClickHouse's SQL that the sink writes and reads.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace penstock::sinks::clickhouse {

std::string quote_name(std::string_view name);
// Separated by commas.
std::string quote_names(std::span<const std::string> names);
// Takes any bytes.
std::string quote_text(std::string_view text);

// Removes a word, a quoted name or a quoted string from the front of `text`, and returns its value.
std::string take_word(std::string_view& text);
// The value if `text` is one name or string, and otherwise `text` itself.
std::string unquote(std::string_view text);

// Splits at the commas outside brackets and quotes, and trims. Empty if those do not balance.
std::optional<std::vector<std::string_view>> split_list(std::string_view text);

// Such as `Decimal(9, 2)` or `String`.
struct Call {
  std::string_view name;
  std::vector<std::string_view> arguments;
};

// Reads the call at the front of `text`, and ignores what follows.
Call leading_call(std::string_view text);

}  // namespace penstock::sinks::clickhouse
