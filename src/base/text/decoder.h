#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/text/file.h"

namespace penstock {

// Turns a file's bytes into UTF-8, piece by piece. A byte order mark names the encoding, and stays
// in the text; without one it is UTF-8.
class TextDecoder {
 public:
  // `start` is the file's first bytes, which must still be given to `append`.
  static Result<TextDecoder> for_file(std::string_view start, BadBytes policy = BadBytes::kRefuse);

  TextDecoder(TextDecoder&& other) noexcept;
  TextDecoder& operator=(TextDecoder&& other) noexcept;
  ~TextDecoder();

  // False at bytes that are no character. The text before them has been appended.
  bool append(std::string_view bytes, std::string& text);
  bool is_mid_character() const;
  // To go on elsewhere in the file.
  void reset();

  bool is_utf8() const;
  std::unexpected<Error> bad_bytes(std::int64_t line) const;

 private:
  struct Converters;

  explicit TextDecoder(std::unique_ptr<Converters> converters);

  std::unique_ptr<Converters> converters_;
};

// For text in which NUL has no place. `line` is the one on which it starts.
Result<> check_has_no_nul(std::string_view text, std::int64_t line);

}  // namespace penstock
