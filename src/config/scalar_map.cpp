#include "config/scalar_map.h"

#include <algorithm>
#include <utility>

#include "base/text/text.h"

namespace penstock::config {
namespace {

constexpr std::string_view kBlank = " \t\r\n";

// Walks a scalar as written. YAML styles change only blanks and escapes, so the visible characters
// of the value appear in the file in the same order.
class WrittenScalar {
 public:
  WrittenScalar(std::string_view file, std::size_t start) : file_(file), at_(start) {
    while (peek() == '&' || peek() == '!') {  // An anchor or a tag.
      seek(file_.find_first_of(kBlank, at_));
      seek(file_.find_first_not_of(kBlank, at_));
    }
    if (peek() == '|' || peek() == '>') {
      seek(file_.find('\n', at_));
    } else if (peek() == '"' || peek() == '\'') {
      quote_ = file_[at_++];
    }
  }

  std::size_t offset() const { return at_; }

  void skip_blanks() {
    for (;;) {
      seek(file_.find_first_not_of(kBlank, at_));
      if (!at_escape() || !std::string_view("ntr \t\r\n").contains(peek(1))) return;
      seek(at_ + 2);
    }
  }

  // Moves past one character that is `bytes` long in the value.
  void skip_character(std::size_t bytes) {
    if (at_escape()) {
      const char kind = peek(1);
      bytes = 2 + (kind == 'x' ? 2 : 0) + (kind == 'u' ? 4 : 0) + (kind == 'U' ? 8 : 0);
    } else if (quote_ == '\'' && peek() == '\'') {
      bytes = 2;
    }
    seek(at_ + bytes);
  }

 private:
  char peek(std::size_t ahead = 0) const {
    return at_ + ahead < file_.size() ? file_[at_ + ahead] : '\0';
  }
  bool at_escape() const { return quote_ == '"' && peek() == '\\'; }
  void seek(std::size_t offset) { at_ = std::min(offset, file_.size()); }

  std::string_view file_;
  std::size_t at_;
  char quote_ = '\0';
};

}  // namespace

Text map_scalar(std::string_view file, std::size_t start, std::string value) {
  Text text{.value = std::move(value), .span = {start, 1}};
  text.file_offsets.reserve(text.value.size());
  WrittenScalar written(file, start);
  bool seen_visible = false;
  for (std::size_t i = 0; i < text.value.size();) {
    if (kBlank.contains(text.value[i])) {
      text.file_offsets.push_back(static_cast<std::uint32_t>(written.offset()));
      ++i;
      continue;
    }
    written.skip_blanks();
    if (!std::exchange(seen_visible, true)) text.span.offset = written.offset();
    std::size_t bytes = 0;
    do {
      text.file_offsets.push_back(static_cast<std::uint32_t>(written.offset() + bytes++));
      ++i;
    } while (i < text.value.size() && is_utf8_continuation(text.value[i]));
    written.skip_character(bytes);
    text.span.length = written.offset() - text.span.offset;
  }
  // Ill-formed UTF-8 after an escape could otherwise make the offsets step back.
  for (std::size_t i = 1; i < text.file_offsets.size(); ++i) {
    text.file_offsets[i] = std::max(text.file_offsets[i], text.file_offsets[i - 1]);
  }
  return text;
}

}  // namespace penstock::config
