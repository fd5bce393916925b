#include <algorithm>
#include <cstring>

#include <fmt/format.h>

#include "base/text.h"
#include "sql/functions/text/text.h"
#include "sql/scalar.h"

namespace penstock::sql {
namespace {

// Where the first `count` characters end, or the size of a shorter text.
std::size_t offset_after(std::string_view text, std::uint64_t count) {
  constexpr std::uint64_t kHighBits = 0x8080'8080'8080'8080;
  if (count >= text.size()) return text.size();
  std::size_t offset = 0;
  for (std::uint64_t word = 0; count >= sizeof word; offset += sizeof word, count -= sizeof word) {
    std::memcpy(&word, text.data() + offset, sizeof word);
    if ((word & kHighBits) != 0) break;
  }
  for (; count > 0 && offset < text.size(); --count) {
    do {
      ++offset;
    } while (offset < text.size() && is_utf8_continuation(text[offset]));
  }
  return offset;
}

std::string_view text_from(std::string_view text, std::int64_t start) {
  return start > 1 ? text.substr(offset_after(text, start - 1)) : text;
}

Result<std::string_view> text_range(std::string_view text, std::int64_t start, std::int64_t count) {
  if (count < 0) return fail(fmt::format("the length of a substring cannot be {}", count));
  // Places before the first character use up the length too.
  if (start < 1) count = std::max<std::int64_t>(count + start, 1) - 1;
  text = text_from(text, start);
  return text.substr(0, offset_after(text, count));
}

std::optional<Binding> bind_substr(Call& call) {
  if (!call.expect_count(2, 3)) return std::nullopt;
  return call.size() == 2 ? bind_scalar(call, text_from) : bind_scalar(call, text_range);
}

std::optional<std::string_view> split_index(std::string_view text, std::string_view delimiter,
                                            std::int64_t index) {
  if (index < 0) return std::nullopt;
  for (;; --index) {
    const std::size_t end = delimiter.empty() ? std::string_view::npos : text.find(delimiter);
    if (index == 0) return text.substr(0, end);
    if (end == std::string_view::npos) return std::nullopt;
    text.remove_prefix(end + delimiter.size());
  }
}

bool cast_all_to_text(Call& call) {
  bool converted = true;
  for (std::size_t i = 0; i < call.size(); ++i)
    converted = call.cast(i, arrow::utf8()) && converted;
  return converted;
}

Result<Vector> concat(const Invocation& call) {
  const std::vector<Reader<std::string_view>> parts(call.arguments.begin(), call.arguments.end());
  Writer<std::string_view> result(call.type, call.size());
  for (std::int64_t row = 0; row < call.size(); ++row) {
    for (const auto& part : parts) {
      if (!part.is_null(row)) result.text() += part[row];
    }
    result.end_text();
  }
  return result.finish();
}

std::optional<Binding> bind_concat(Call& call) {
  if (!call.expect_count(1) || !cast_all_to_text(call)) return std::nullopt;
  return Binding{arrow::utf8(), concat};
}

std::optional<Binding> bind_join_operator(Call& call) {
  const auto can_be_text = [](const Type& type) { return is_text(type) || is_untyped_null(type); };
  if (!can_be_text(call.type(0)) && !can_be_text(call.type(1))) {
    return call.error(call.span(), "|| needs TEXT on at least one side", "use concat, or a CAST");
  }
  if (!cast_all_to_text(call)) return std::nullopt;
  return bind_scalar(call, [](std::string& out, std::string_view left, std::string_view right) {
    out.append(left).append(right);
  });
}

}  // namespace

void add_strings(FunctionRegistry& registry) {
  registry.add({.name = "||",
                .signature = "text || value",
                .description = "Joins two values as text; NULL if either is NULL.",
                .example = {"'log_' || 7", R"("log_7")"},
                .bind = bind_join_operator});
  registry.add({.name = "concat",
                .signature = "concat(value, ...)",
                .description = "Joins the values as text, skipping NULLs.",
                .example = {"concat('log_', NULL, 7)", R"("log_7")"},
                .bind = bind_concat});
  registry.add({.name = "length",
                .aliases = {"char_length", "character_length", "charlength"},
                .signature = "length(text)",
                .description = "The number of characters.",
                .example = {"length('café')", "4"},
                .bind = scalar([](std::string_view text) {
                  return static_cast<std::int32_t>(count_characters(text));
                })});
  registry.add({.name = "split_index",
                .signature = "split_index(text, delimiter, index)",
                .description = "One piece of the text, counting from 0; NULL if there is none.",
                .example = {"split_index('a,b,c', ',', 1)", R"("b")"},
                .bind = scalar(split_index)});
  registry.add(
      {.name = "substr",
       .aliases = {"substring"},
       .signature = "substr(text, start[, length])",
       .description = "The characters from start, counting from 1, up to the end or length.",
       .example = {"substr('0xabcdef', 3, 4)", R"("abcd")"},
       .bind = bind_substr});
}

}  // namespace penstock::sql
