#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/text/text.h"
#include "sql/exec/scalar.h"
#include "sql/exec/text_order.h"
#include "sql/functions/text/text.h"

namespace penstock::sql::text {
namespace {

class LikePattern {
 public:
  explicit LikePattern(std::string_view pattern) {
    for (std::size_t i = 0; i < pattern.size(); ++i) {
      if (pattern[i] == '%' || pattern[i] == '_') {
        parts_.push_back({pattern[i] == '%' ? Kind::kAnyRun : Kind::kAnyCharacter});
        continue;
      }
      if (pattern[i] == '\\' && i + 1 < pattern.size()) ++i;
      if (parts_.empty() || parts_.back().kind != Kind::kLiteral) parts_.emplace_back();
      parts_.back().literal += pattern[i];
    }
  }

  // Backtracks only to the latest %, which is enough and keeps the time polynomial.
  bool matches(std::string_view text) const {
    std::size_t part = 0;
    std::size_t after_run = 0;  // The part that follows the latest %; 0 before there is one.
    std::string_view run_end;
    for (;;) {
      if (part < parts_.size() && parts_[part].kind == Kind::kAnyRun) {
        after_run = ++part;
        if (part == parts_.size()) return true;
        run_end = text;
      } else if (part == parts_.size() && text.empty()) {
        return true;
      } else if (part < parts_.size() && consume(parts_[part], text)) {
        ++part;
      } else if (after_run > 0 && extend_run(parts_[after_run], run_end)) {
        part = after_run;
        text = run_end;
      } else {
        return false;
      }
    }
  }

 private:
  enum class Kind : std::uint8_t { kLiteral, kAnyCharacter, kAnyRun };

  struct Part {
    Kind kind = Kind::kLiteral;
    std::string literal;
  };

  static bool drop_character(std::string_view& text) {
    if (text.empty()) return false;
    do {
      text.remove_prefix(1);
    } while (!text.empty() && is_utf8_continuation(text[0]));
    return true;
  }

  static bool consume(const Part& part, std::string_view& text) {
    if (part.kind == Kind::kAnyCharacter) return drop_character(text);
    if (!text.starts_with(part.literal)) return false;
    text.remove_prefix(part.literal.size());
    return true;
  }

  // Moves on to the next place where `following` could match.
  static bool extend_run(const Part& following, std::string_view& text) {
    if (!drop_character(text)) return false;
    const std::size_t found = text.find(following.literal);
    if (found == std::string_view::npos) return false;
    text.remove_prefix(found);
    return true;
  }

  std::vector<Part> parts_;
};

std::optional<Binding> bind_like(Call& call) {
  if (!call.expect({arrow::utf8(), arrow::utf8()})) return std::nullopt;
  const auto written = constant_of<std::string_view>(*call.arguments()[1]);
  if (!written) {
    return bind_scalar(call, [](std::string_view text, std::string_view pattern) {
      return address_in(pattern) ? same_text(text, pattern) : LikePattern(pattern).matches(text);
    });
  }
  if (address_in(*written)) return bind_scalar(call, same_text);
  LikePattern compiled(*written);
  return Binding{.type = arrow::boolean(),
                 .kernel = row_kernel([pattern = std::move(compiled)](std::string_view text) {
                   return pattern.matches(text);
                 }),
                 .leading_arguments = 1};
}

}  // namespace

void add_like(FunctionRegistry& registry) {
  registry.add({.name = "LIKE",
                .signature = "text [NOT] LIKE pattern",
                .description = "Whether the whole text matches. % is any run of characters, _ is "
                               "any one, and a backslash makes the next one literal.",
                .example = {"'0xddf252' LIKE '0xdd%'", "true"},
                .bind = bind_like});
}

}  // namespace penstock::sql::text
