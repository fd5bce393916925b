#include "config/variables.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "base/text/text.h"

namespace penstock::config {
namespace {

constexpr std::size_t kMaxNesting = 8;
constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kNameCharacters =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789";
constexpr std::string_view kOrLiteral = "for the characters themselves, write $${";

enum class Language : std::uint8_t { kKey, kText, kSql };

// Follows SQL as it grows, to know which quotes its end is in.
class SqlQuotes {
 public:
  // The opening character, or zero.
  char at_end_of(std::string_view sql) {
    while (read_ < sql.size()) {
      const std::string_view rest = sql.substr(read_++);
      if (closer_ != '\0') {
        if (rest.front() == closer_) closer_ = '\0';
      } else if (rest.starts_with("/*") || (comments_ > 0 && rest.starts_with("*/"))) {
        comments_ += rest.front() == '/' ? 1 : -1;
        ++read_;
      } else if (comments_ == 0 && rest.starts_with("--")) {
        closer_ = '\n';
      } else if (comments_ == 0 && std::string_view("'\"`").contains(rest.front())) {
        closer_ = rest.front();
      }
    }
    return closer_ == '\n' ? '\0' : closer_;
  }

  bool ends_in_comment(std::string_view sql) {
    at_end_of(sql);
    return closer_ == '\n' || comments_ > 0;
  }

 private:
  std::size_t read_ = 0;
  char closer_ = '\0';
  int comments_ = 0;
};

// The offset of the brace that closes the first one, or npos.
std::size_t closing_brace(std::string_view text) {
  int depth = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '{') ++depth;
    if (text[at] == '}' && --depth == 0) return at;
  }
  return std::string_view::npos;
}

// Empty, such a variable would remove its key or match no row. CI passes a missing one as empty.
bool stands_alone(std::string_view text, Span variable) {
  const std::string_view before = text.substr(0, variable.offset);
  const std::string_view after = text.substr(variable.end());
  return (before.empty() && trim(after).empty()) ||
         (before.ends_with('\'') && after.starts_with('\''));
}

class Expander {
 public:
  Expander(const Environment& environment, Diagnostics& diagnostics)
      : environment_(environment), diagnostics_(diagnostics) {}

  Environment::Variables run(Yaml& root) && {
    visit(root, 0, Language::kText);
    return std::move(used_);
  }

 private:
  // One scalar on its way.
  struct Work {
    const Text& from;
    Language language;
    Text to;
    SqlQuotes quotes;
  };

  void visit(Yaml& value, std::size_t depth, Language language) {
    if (value.text.value.contains("${")) {
      value.text = expanded(value.text, language);
      if (value.text.value.empty()) value.kind = Yaml::Kind::kNull;
    }
    for (Yaml& item : value.items) visit(item, depth + 1, Language::kText);
    for (auto& [key, child] : value.entries) {
      if (key.value.contains("${")) key = expanded(key, Language::kKey);
      const bool is_of_node = depth == 2;
      // JavaScript has a ${...} of its own.
      if (is_of_node && key.value == "script") continue;
      const bool is_sql = is_of_node && (key.value == "sql" || key.value == "filter");
      visit(child, depth + 1, is_sql ? Language::kSql : Language::kText);
    }
  }

  Text expanded(const Text& text, Language language) {
    Work work{.from = text, .language = language, .to = {.span = text.span}};
    copy(work, {0, text.value.size()}, 0);
    return std::move(work.to);
  }

  void copy(Work& work, Span part, std::size_t nesting) {
    const std::string_view text = std::string_view(work.from.value).substr(0, part.end());
    for (std::size_t at = part.offset; at < text.size();) {
      const std::string_view rest = text.substr(at);
      // ${1} is a group of a regular expression.
      if (rest.starts_with("${") && (rest.size() == 2 || !kDigits.contains(rest[2])) &&
          (work.language != Language::kSql || !work.quotes.ends_in_comment(work.to.value))) {
        const std::size_t close = closing_brace(rest);
        if (close == std::string_view::npos) {
          return refuse(work, {at, 2}, "this ${ has no closing }", "add the brace");
        }
        substitute(work, {at, close + 1}, nesting);
        at += close + 1;
        continue;
      }
      work.to.value += rest.front();
      work.to.file_offsets.push_back(work.from.file_offsets[at]);
      at += rest.starts_with("$${") ? 2 : 1;
    }
  }

  // `whole` is from the dollar to the closing brace.
  void substitute(Work& work, Span whole, std::size_t nesting) {
    const auto inside =
        std::string_view(work.from.value).substr(whole.offset + 2, whole.length - 3);
    const std::string_view name = inside.substr(0, inside.find_first_not_of(kNameCharacters));
    const std::string_view rest = inside.substr(name.size());
    if (work.language == Language::kKey) {
      return refuse(work, whole, "a variable cannot be part of a key", "use it in a value");
    }
    if (name.empty() || (!rest.empty() && !rest.starts_with(":-"))) {
      return refuse(work, whole, "this is not a variable",
                    "write ${NAME} or ${NAME:-default}, with a name of letters, digits and _");
    }
    if (const auto value = environment_.get(name)) return insert(work, whole, name, *value);
    if (rest.empty()) {
      const bool is_set = environment_.all().contains(name);
      if (is_set && !stands_alone(work.from.value, whole)) return insert(work, whole, name, "");
      return refuse(work, whole,
                    fmt::format("the variable {} is {}", name, is_set ? "empty" : "not set"),
                    fmt::format("export it, or write ${{{}:-default}}", name));
    }
    if (nesting == kMaxNesting) {
      return refuse(work, whole, fmt::format("defaults are nested over {} deep", kMaxNesting),
                    "use fewer");
    }
    const std::size_t length = rest.size() - 2;
    copy(work, {whole.end() - 1 - length, length}, nesting + 1);
  }

  void insert(Work& work, Span whole, std::string_view name, const std::string& value) {
    const Span place = work.from.locate(whole);
    if (inserted_ > kMaxFileBytes) return;
    inserted_ += value.size();
    if (inserted_ > kMaxFileBytes) {
      return diagnostics_.error(
          place, fmt::format("the variables expand to more than {} MiB", kMaxFileBytes >> 20U),
          "keep a long list in a dynamic table");
    }
    if (find_invalid_utf8(value) != std::string::npos) {
      return diagnostics_.error(place, fmt::format("the variable {} is not valid UTF-8", name),
                                "export it again, as UTF-8");
    }
    used_.emplace(name, value);
    // Between SQL's quotes a value is only text, so it must not end them.
    const char quote =
        work.language == Language::kSql ? work.quotes.at_end_of(work.to.value) : '\0';
    if (work.language == Language::kSql && quote == '\0' && value.starts_with('-') &&
        work.to.value.ends_with('-')) {
      work.to.value += ' ';  // Or the two would begin a comment.
    }
    // A file of variables that was saved on Windows leaves a carriage return.
    const auto kept =
        std::string_view(value).substr(0, value.size() - (value.ends_with('\r') ? 1 : 0));
    for (const char c : kept) work.to.value.append(c == quote ? 2 : 1, c);
    // A mistake anywhere in it is shown at the variable.
    auto& offsets = work.to.file_offsets;
    offsets.resize(work.to.value.size(), static_cast<std::uint32_t>(place.offset));
    if (kept.size() > 1) offsets.back() = static_cast<std::uint32_t>(place.end() - 1);
  }

  void refuse(const Work& work, Span part, std::string message, std::string_view remedy) {
    diagnostics_.error(work.from.locate(part), std::move(message),
                       fmt::format("{}; {}", remedy, kOrLiteral));
  }

  const Environment& environment_;
  Diagnostics& diagnostics_;
  Environment::Variables used_;
  std::size_t inserted_ = 0;
};

}  // namespace

Environment::Variables expand_variables(Yaml& root, const Environment& environment,
                                        Diagnostics& diagnostics) {
  return Expander(environment, diagnostics).run(root);
}

std::string escape_variables(std::string_view text) {
  std::string escaped;
  for (std::size_t at = 0; at < text.size(); ++at) {
    escaped.append(text.substr(at).starts_with("${") ? 2 : 1, text[at]);
  }
  return escaped;
}

}  // namespace penstock::config
