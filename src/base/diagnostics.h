#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace penstock {

// A range of bytes in the text that a user wrote.
struct Span {
  std::size_t offset = 0;
  std::size_t length = 0;

  std::size_t end() const { return offset + length; }
  bool operator==(const Span&) const = default;
};

template <class T>
struct Located {
  T value{};
  Span span;
};

enum class Severity : std::uint8_t { kError, kWarning };

struct Diagnostic {
  Severity severity = Severity::kError;
  Span span;
  std::string message;
  std::string hint;

  bool operator==(const Diagnostic&) const = default;
};

// Collects every mistake in one text, so that one run reports them all.
class Diagnostics {
 public:
  static constexpr std::size_t kMaxKept = 200;

  void add(Diagnostic diagnostic);
  void error(Span span, std::string message, std::string hint = {});
  void warning(Span span, std::string message, std::string hint = {});

  std::size_t error_count() const { return error_count_; }
  bool has_errors() const { return error_count_ > 0; }
  const std::vector<Diagnostic>& all() const { return kept_; }

  // In order of position, each as "name:line:column: error: ...", the line, a caret and the hint.
  std::string render(std::string_view file_name, std::string_view text) const;

 private:
  std::vector<Diagnostic> kept_;
  std::size_t error_count_ = 0;
  std::size_t omitted_ = 0;
};

}  // namespace penstock
