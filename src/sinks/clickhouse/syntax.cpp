#include "sinks/clickhouse/syntax.h"

#include <algorithm>
#include <cctype>

#include <fmt/format.h>

#include "base/text/hex.h"
#include "base/text/text.h"

namespace penstock::sinks::clickhouse {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

bool is_quote(char byte) { return byte == '\'' || byte == '`' || byte == '"'; }

std::size_t word_length(std::string_view text) {
  const auto is_in_word = [](unsigned char byte) { return std::isalnum(byte) != 0 || byte == '_'; };
  return std::ranges::find_if_not(text, is_in_word) - text.begin();
}

std::string enclosed(std::string_view text, char mark) {
  std::string out(1, mark);
  for (const char byte : text) {
    if (byte < ' ' || byte > '~') {
      out += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
      continue;
    }
    if (byte == mark || byte == '\\') out += '\\';
    out += byte;
  }
  return out + mark;
}

// The place of the first comma or closing bracket outside brackets and quotes, or else the size.
// kNowhere if one of those is left open.
std::size_t end_of_item(std::string_view text) {
  int depth = 0;
  char open_quote = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char byte = text[at];
    if (open_quote != 0) {
      if (byte == '\\') ++at;
      if (byte == open_quote) open_quote = 0;
    } else if (is_quote(byte)) {
      open_quote = byte;
    } else if (byte == '(' || byte == '[') {
      ++depth;
    } else if (byte == ')' || byte == ']' || byte == ',') {
      if (depth == 0) return at;
      if (byte != ',') --depth;
    }
  }
  return depth == 0 && open_quote == 0 ? text.size() : kNowhere;
}

// Leaves `text` at the bracket that closes the list, or empty.
std::optional<std::vector<std::string_view>> take_list(std::string_view& text) {
  std::vector<std::string_view> items;
  for (;; text.remove_prefix(1)) {
    const std::size_t end = end_of_item(text);
    if (end == kNowhere) return std::nullopt;
    items.push_back(trim(text.substr(0, end)));
    text.remove_prefix(end);
    if (!text.starts_with(',')) break;
  }
  if (items.size() == 1 && items.front().empty()) items.clear();
  return items;
}

// `text` begins after a backslash.
char take_escape(std::string_view& text) {
  constexpr std::string_view kLetters = "0abtnvfr";
  constexpr std::string_view kMeanings{"\0\a\b\t\n\v\f\r", kLetters.size()};
  const char letter = text.front();
  text.remove_prefix(1);
  if (std::uint8_t byte = 0; letter == 'x' && decode_hex(text.substr(0, 2), {&byte, 1})) {
    text.remove_prefix(2);
    return static_cast<char>(byte);
  }
  return kLetters.contains(letter) ? kMeanings[kLetters.find(letter)] : letter;
}

}  // namespace

std::string quote_name(std::string_view name) { return enclosed(name, '`'); }

std::string quote_names(std::span<const std::string> names) {
  std::string out;
  for (const std::string& name : names) out += (out.empty() ? "" : ", ") + quote_name(name);
  return out;
}

std::string quote_text(std::string_view text) { return enclosed(text, '\''); }

std::string take_word(std::string_view& text) {
  if (text.empty() || !is_quote(text.front())) {
    std::string word(text.substr(0, word_length(text)));
    text.remove_prefix(word.size());
    return word;
  }
  const char mark = text.front();
  std::string value;
  for (text.remove_prefix(1); !text.empty();) {
    const char byte = text.front();
    text.remove_prefix(1);
    if (byte == mark && !text.starts_with(mark)) break;
    if (byte == mark) text.remove_prefix(1);
    value += byte == '\\' && !text.empty() ? take_escape(text) : byte;
  }
  return value;
}

std::string unquote(std::string_view text) {
  std::string_view rest = text;
  std::string value = take_word(rest);
  return rest.empty() ? value : std::string(text);
}

std::optional<std::vector<std::string_view>> split_list(std::string_view text) {
  auto items = take_list(text);
  return text.empty() ? items : std::nullopt;
}

Call leading_call(std::string_view text) {
  text = trim(text);
  Call call{text.substr(0, word_length(text))};
  text.remove_prefix(call.name.size());
  if (!text.starts_with('(')) return call;
  text.remove_prefix(1);
  call.arguments = take_list(text).value_or(call.arguments);
  return call;
}

}  // namespace penstock::sinks::clickhouse
