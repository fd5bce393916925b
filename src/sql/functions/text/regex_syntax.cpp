#include "sql/functions/text/regex_syntax.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <utf8proc.h>

#include "sql/functions/text/characters.h"

namespace penstock::sql::text {
namespace {

constexpr std::int32_t kLastAscii = 0x7f;
constexpr std::int32_t kLastCode = 0x10ffff;
// Each \w grows to several kilobytes.
constexpr std::size_t kMaxRewrittenBytes = std::size_t{8} << 20U;

bool is_digit(std::int32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_ND; }

bool is_space(std::int32_t code) {
  constexpr std::int32_t kNextLine = 0x85;
  return (code >= '\t' && code <= '\r') || code == kNextLine ||
         utf8proc_category_string(code)[0] == 'Z';
}

bool is_word(std::int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  const bool joiner = code == 0x200c || code == 0x200d;
  // Letters, marks, decimal digits and letter-like numbers are consecutive categories.
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
         category == UTF8PROC_CATEGORY_PC || joiner || is_enclosed_letter(code);
}

// The characters of a class and all others, each as ranges to put between brackets.
struct ClassRanges {
  std::string members;
  std::string others;

  ClassRanges(bool (*is_member)(std::int32_t), std::int32_t last_code) {
    for (std::int32_t first = 0; first <= last_code;) {
      const bool member = is_member(first);
      std::int32_t last = first;
      while (last < last_code && is_member(last + 1) == member) ++last;
      (member ? members : others) += fmt::format(R"(\x{{{:x}}}-\x{{{:x}}})", first, last);
      first = last + 1;
    }
  }
};

template <bool (*IsMember)(std::int32_t)>
const ClassRanges& ranges_of(Subject subject) {
  static const ClassRanges ascii(IsMember, kLastAscii);
  if (subject == Subject::kAscii) return ascii;
  static const ClassRanges unicode(IsMember, kLastCode);
  return unicode;
}

class Rewriter {
 public:
  Rewriter(std::string_view pattern, Subject subject) : rest_(pattern), subject_(subject) {}

  Result<Re2Pattern> run() {
    while (!rest_.empty()) TRY(element());
    return std::move(result_);
  }

 private:
  // One character or class, in a form that is valid between brackets.
  struct Item {
    std::string text;
    bool is_class = false;
  };

  bool accept(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  std::string_view take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  Result<std::string_view> take_through(char closer) {
    const std::size_t found = rest_.find(closer);
    if (found == std::string_view::npos) return invalid_pattern(fmt::format("missing {}", closer));
    return take(found + 1);
  }

  void add_atom(std::string_view atom) {
    result_.pattern +=
        subject_ == Subject::kMarked ? fmt::format(R"((?:\C{}\C))", atom) : std::string(atom);
  }

  Result<> element() {
    if (rest_.starts_with("(?")) return group_opening();
    if (rest_.starts_with('{')) return counted_repetition();
    if (rest_.starts_with(R"(\b)") || rest_.starts_with(R"(\B)")) {
      result_.has_word_boundary = true;
      result_.pattern += take(2);
      if (rest_.starts_with('{')) return unsupported_pattern(R"(\b{...})");
    } else if (rest_.starts_with(R"(\A)") || rest_.starts_with(R"(\z)")) {
      result_.pattern += take(2);
    } else if (std::string_view("()|*+?^$").contains(rest_[0])) {
      result_.pattern += take(1);
    } else if (accept(".")) {
      add_atom(".");
    } else if (accept("[")) {
      add_atom(TRY(bracketed_class()));
    } else {
      const Item next = TRY(item());
      add_atom(next.is_class ? "[" + next.text + "]" : next.text);
    }
    return {};
  }

  Result<> group_opening() {
    for (const std::string_view opening : {"(?=", "(?!", "(?<=", "(?<!"}) {
      if (rest_.starts_with(opening)) return unsupported_pattern("look-ahead or look-behind");
    }
    if (rest_.starts_with("(?<") || rest_.starts_with("(?P<")) {
      result_.pattern += TRY(take_through('>'));
      return {};
    }
    const std::size_t end = rest_.find_first_not_of("imsU-", 2);
    if (end == std::string_view::npos) return invalid_pattern("missing )");
    if (std::string_view("xuR").contains(rest_[end])) {
      return unsupported_pattern(fmt::format("the flag {}", rest_[end]));
    }
    if (rest_[end] != ':' && (rest_[end] != ')' || end == 2))
      return invalid_pattern("unknown flag");
    if (rest_[end] == ')' && rest_.substr(end + 1).find_first_of("*+?{") == 0) {
      return invalid_pattern("flags cannot be repeated");
    }
    result_.pattern += take(end + 1);
    return {};
  }

  // RE2 would read a malformed one as literal text.
  Result<> counted_repetition() {
    const std::string_view written = TRY(take_through('}'));
    const std::string_view counts = written.substr(1, written.size() - 2);
    if (counts.contains(' ')) return unsupported_pattern("a space in a repetition count");
    if (counts.empty() || counts.starts_with(',') || std::ranges::count(counts, ',') > 1 ||
        counts.find_first_not_of("0123456789,") != std::string_view::npos) {
      return invalid_pattern("a repetition is written {n}, {n,} or {n,m}");
    }
    for (std::size_t i = 1; i + 1 < written.size(); ++i) {
      if (written[i] == '0' && !absl::ascii_isdigit(written[i - 1]) &&
          absl::ascii_isdigit(written[i + 1])) {
        return unsupported_pattern("a leading zero in a repetition count");
      }
    }
    result_.pattern += written;
    return {};
  }

  Result<std::string> bracketed_class() {
    std::string out = accept("^") ? "[^" : "[";
    do {
      const Item first = TRY(class_item());
      out += first.text;
      if (rest_.starts_with('-') && !rest_.starts_with("-]") && !rest_.starts_with("--") &&
          !first.text.starts_with("[:")) {
        take(1);
        const Item last = TRY(class_item());
        if (first.is_class || last.is_class) return invalid_pattern("a range needs two characters");
        out += "-" + last.text;
      }
    } while (!accept("]"));
    return out + "]";
  }

  Result<Item> class_item() {
    if (rest_.empty()) return invalid_pattern("missing ]");
    if (rest_.starts_with("&&") || rest_.starts_with("--") || rest_.starts_with("~~")) {
      return unsupported_pattern("&&, -- or ~~ in a class");
    }
    if (!rest_.starts_with('[')) return item();
    const std::string_view nested = TRY(take_through(']'));
    if (!nested.starts_with("[:") || !nested.ends_with(":]") || nested.size() < 5) {
      return unsupported_pattern("a class within a class");
    }
    return Item{std::string(nested), true};
  }

  static Item literal(std::string_view character) {
    return {fmt::format(R"(\x{{{:x}}})", code_point(character))};
  }

  Result<Item> item() {
    if (!accept("\\")) return literal(take_character(rest_));
    if (rest_.empty()) return invalid_pattern("it ends with a backslash");
    const std::string_view escaped = take_character(rest_);
    const char letter = escaped[0];
    if (std::string_view("dDsSwW").contains(letter)) return class_escape(letter);
    if (std::string_view("afnrtv").contains(letter)) return Item{{'\\', letter}};
    if (std::string_view("xuU").contains(letter)) return code_escape(letter);
    if (letter == 'p' || letter == 'P') {
      const std::string_view name =
          rest_.starts_with('{') ? TRY(take_through('}')) : take(offset_after(rest_, 1));
      return Item{fmt::format("\\{}{}", letter, name), true};
    }
    if (letter == '<' || letter == '>') return unsupported_pattern(R"(\< or \>)");
    if (absl::ascii_isdigit(letter)) return unsupported_pattern("a backreference");
    if (absl::ascii_isalpha(letter) || !is_ascii(escaped)) {
      return invalid_pattern(fmt::format("unknown escape \\{}", escaped));
    }
    return literal(escaped);
  }

  Result<Item> class_escape(char letter) {
    result_.has_class_escape = true;
    const char name = absl::ascii_tolower(letter);
    auto* ranges_for = &ranges_of<is_word>;
    if (name == 'd') ranges_for = ranges_of<is_digit>;
    if (name == 's') ranges_for = ranges_of<is_space>;
    const ClassRanges& ranges = ranges_for(subject_);
    const std::string& chosen = letter == name ? ranges.members : ranges.others;
    class_bytes_ += chosen.size();
    if (class_bytes_ > kMaxRewrittenBytes) return unsupported_pattern("a pattern this large");
    return Item{chosen, true};
  }

  Result<Item> code_escape(char letter) {
    if (rest_.starts_with('{')) return Item{fmt::format("\\x{}", TRY(take_through('}')))};
    std::size_t size = 2;
    if (letter != 'x') size = letter == 'u' ? 4 : 8;
    const std::string_view digits = take(size);
    if (digits.size() < size || !std::ranges::all_of(digits, absl::ascii_isxdigit)) {
      return invalid_pattern(fmt::format("\\{} needs {} hex digits", letter, size));
    }
    return Item{fmt::format(R"(\x{{{}}})", digits)};
  }

  std::string_view rest_;
  Subject subject_;
  Re2Pattern result_;
  std::size_t class_bytes_ = 0;
};

}  // namespace

char marker_for(std::int32_t code) {
  if (code == '\n') return '\n';
  return is_word(code) ? 'w' : ' ';
}

Result<Re2Pattern> to_re2(std::string_view pattern, Subject subject) {
  return Rewriter(pattern, subject).run();
}

std::unexpected<Error> invalid_pattern(std::string_view reason) {
  return std::unexpected(Error{.message = fmt::format("invalid regular expression: {}", reason),
                               .hint = "put a backslash before a symbol that is meant literally",
                               .kind = Error::Kind::kInvalidPattern});
}

std::unexpected<Error> unsupported_pattern(std::string_view feature) {
  return fail(fmt::format("{} is not supported in a regular expression", feature),
              "write the pattern without it");
}

bool is_invalid_pattern(const Error& error) { return error.kind == Error::Kind::kInvalidPattern; }

}  // namespace penstock::sql::text
