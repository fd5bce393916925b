#include "base/diagnostics.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "base/text/header_masking.h"
#include "base/text/text.h"

namespace penstock {
namespace {

// Long lines (an inline ABI, say) are shown as a window around the mistake.
constexpr std::size_t kBytesBeforeSpan = 80;
constexpr std::size_t kBytesFromSpan = 100;

std::size_t start_of_character(std::string_view text, std::size_t offset) {
  while (offset > 0 && offset < text.size() && is_utf8_continuation(text[offset])) --offset;
  return offset;
}

std::string render_one(const Diagnostic& diagnostic, std::string_view file_name,
                       std::string_view text) {
  const std::size_t offset = std::min(diagnostic.span.offset, text.size());
  const std::string_view before = text.substr(0, offset);
  const std::size_t line_start = before.rfind('\n') + 1;  // npos wraps to 0.
  const std::size_t line_end = std::min(text.find_first_of("\r\n", offset), text.size());
  const auto line = std::ranges::count(before, '\n') + 1;

  const std::size_t from =
      start_of_character(text, offset - std::min(offset - line_start, kBytesBeforeSpan));
  const std::size_t to = start_of_character(text, std::min(line_end, offset + kBytesFromSpan));
  const std::string_view cut_before = from > line_start ? "..." : "";
  const std::string_view cut_after = to < line_end ? "..." : "";
  const std::size_t indent = cut_before.size() + count_characters(before.substr(from));
  const std::size_t width = count_characters(
      text.substr(offset, std::min(diagnostic.span.length, std::max(to, offset) - offset)));

  const std::string number = std::to_string(line);
  return fmt::format("{}:{}:{}: {}: {}\n {} | {}{}{}\n {} | {}^{}{}{}\n", file_name, line,
                     count_characters(before.substr(line_start)) + 1,
                     diagnostic.severity == Severity::kError ? "error" : "warning",
                     on_one_line(diagnostic.message), number, cut_before,
                     on_one_line(text.substr(from, to - from)), cut_after,
                     std::string(number.size(), ' '), std::string(indent, ' '),
                     std::string(std::max<std::size_t>(width, 1) - 1, '~'),
                     diagnostic.hint.empty() ? "" : " hint: ", on_one_line(diagnostic.hint));
}

}  // namespace

void Diagnostics::add(Diagnostic diagnostic) {
  if (std::ranges::contains(kept_, diagnostic)) return;
  if (diagnostic.severity == Severity::kError) ++error_count_;
  if (kept_.size() < kMaxKept) {
    kept_.push_back(std::move(diagnostic));
  } else {
    ++omitted_;
  }
}

void Diagnostics::error(Span span, std::string message, std::string hint) {
  add({Severity::kError, span, std::move(message), std::move(hint)});
}

void Diagnostics::warning(Span span, std::string message, std::string hint) {
  add({Severity::kWarning, span, std::move(message), std::move(hint)});
}

std::string Diagnostics::render(std::string_view file_name, std::string_view text) const {
  auto ordered = kept_;
  std::ranges::stable_sort(ordered, {}, [](const Diagnostic& each) { return each.span.offset; });
  const std::string masked = mask_addresses(mask_header_values(text));
  std::string report;
  for (const auto& diagnostic : ordered) report += render_one(diagnostic, file_name, masked);
  if (omitted_ > 0) report += fmt::format("{}: {} more not shown\n", file_name, omitted_);
  return report;
}

}  // namespace penstock
