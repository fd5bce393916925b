#include "base/text/header_masking.h"

#include <algorithm>
#include <array>
#include <set>
#include <vector>

#include "base/text/text.h"

namespace penstock {
namespace {

// The first is an easy slip.
constexpr std::array<std::string_view, 5> kKeys{"header", "headers", "access_key_id",
                                                "secret_access_key", "session_token"};
constexpr std::string_view kNameCharacters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";

std::size_t skip(std::string_view line, std::string_view characters, std::size_t from = 0) {
  return std::min(line.find_first_not_of(characters, from), line.size());
}

std::size_t indent_of(std::string_view line) { return skip(line, " \t"); }

// The key that starts at `at`, and where its value starts; 0 if no key does.
struct Entry {
  std::string_view key;
  std::size_t value = 0;
};

Entry entry_at(std::string_view line, std::size_t at) {
  const std::size_t first = skip(line, " \t\"'", at);
  const std::size_t end = skip(line, kNameCharacters, first);
  const std::size_t colon = skip(line, " \"'", end);
  const std::string_view rest = line.substr(colon);
  // Only after a quoted key may the value touch the colon.
  const bool is_key = rest.starts_with(": ") || rest.starts_with(":\t") || rest == ":\r" ||
                      rest == ":" || (rest.starts_with(':') && colon > end);
  if (!is_key) return {};
  return {line.substr(first, end - first), colon + 1};
}

// Calls `visit` with each name that follows `sign`, and where that name ends.
template <class Visit>
void for_each_name(std::string_view line, char sign, Visit visit) {
  for (auto at = line.find(sign); at != std::string_view::npos; at = line.find(sign, at + 1)) {
    const std::size_t end = skip(line, kNameCharacters, at + 1);
    if (end > at + 1) visit(line.substr(at + 1, end - at - 1), end);
  }
}

class Masker {
 public:
  explicit Masker(std::string_view text) : text_(text), masked_(text), lines_(split(text, '\n')) {}

  std::string run() && {
    for (std::size_t i = 0; i < lines_.size();) {
      const std::size_t value = headers_on(lines_[i]);
      i = value == 0 || names_a_node(i) ? i + 1 : mask_value(i, value);
    }
    // An anchor comes before its aliases, so going backwards also finds those of an anchor's own.
    for (std::size_t i = lines_.size(); i-- > 0 && !aliases_.empty();) {
      std::size_t value = 0;
      for_each_name(lines_[i], '&', [&](std::string_view name, std::size_t end) {
        if (aliases_.erase(name) > 0 && value == 0) value = end;
      });
      if (value > 0) mask_value(i, value);
    }
    return std::move(masked_);
  }

 private:
  static std::size_t headers_on(std::string_view line) {
    for (std::size_t at = 0; at < line.size();) {
      const Entry entry = entry_at(line, at);
      if (std::ranges::contains(kKeys, ascii_lower(entry.key))) return entry.value;
      at = std::min(line.find_first_of("{,", at), line.size()) + 1;
    }
    return 0;
  }

  // Where the lines that are indented below line `i` end.
  std::size_t end_of_block(std::size_t i) const {
    const std::size_t indent = indent_of(lines_[i]);
    const auto belongs = [&](std::string_view line) {
      return indent_of(line) > indent || trim(line).empty() || trim(line).starts_with('#');
    };
    for (++i; i < lines_.size() && belongs(lines_[i]);) ++i;
    return i;
  }

  // A source of block headers may well be called `headers`.
  bool names_a_node(std::size_t i) const {
    constexpr std::size_t kMostLines = 100;
    const std::size_t indent = indent_of(lines_[i]);
    for (std::size_t below = i + 1; below < std::min(lines_.size(), i + kMostLines); ++below) {
      if (indent_of(lines_[below]) <= indent && !trim(lines_[below]).empty()) break;
      if (entry_at(lines_[below], 0).key == "type") return true;
    }
    return false;
  }

  // Spares the names of a map that has a line for each. Returns the line after the value.
  std::size_t mask_value(std::size_t i, std::size_t from) {
    mask(lines_[i].substr(from));
    const std::size_t end = end_of_block(i);
    for (++i; i < end; ++i) mask(lines_[i].substr(entry_at(lines_[i], 0).value));
    return end;
  }

  void mask(std::string_view part) {
    for_each_name(part, '*', [&](std::string_view name, std::size_t) { aliases_.insert(name); });
    const auto start = static_cast<std::size_t>(part.data() - text_.data());
    for (std::size_t i = 0; i < part.size(); ++i) {
      const bool is_ascii = static_cast<unsigned char>(part[i]) < 0x80;
      if (is_ascii && !std::string_view(" \t\r{}").contains(part[i])) masked_[start + i] = '*';
    }
  }

  std::string_view text_;
  std::string masked_;
  std::vector<std::string_view> lines_;
  std::set<std::string_view> aliases_;
};

}  // namespace

std::string mask_header_values(std::string_view yaml) { return Masker(yaml).run(); }

}  // namespace penstock
