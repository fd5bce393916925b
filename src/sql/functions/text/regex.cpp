#include "sql/functions/text/regex.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include <fmt/format.h>

#include "sql/functions/text/characters.h"
#include "sql/functions/text/regex_syntax.h"

namespace penstock::sql::text {
namespace {

constexpr std::int64_t kMaxProgramBytes = std::int64_t{32} << 20U;

Result<std::unique_ptr<const RE2>> compile_program(std::string_view pattern) {
  RE2::Options options;
  options.set_log_errors(false);
  options.set_max_mem(kMaxProgramBytes);
  auto program = std::make_unique<const RE2>(pattern, options);
  switch (program->error_code()) {
    case RE2::NoError:
      return program;
    case RE2::ErrorMissingParen:
      return invalid_pattern("missing )");
    case RE2::ErrorUnexpectedParen:
      return invalid_pattern("unexpected )");
    case RE2::ErrorRepeatArgument:
      return invalid_pattern(fmt::format("{} has nothing to repeat", program->error_arg()));
    case RE2::ErrorPatternTooLarge:
      return unsupported_pattern("a pattern this large");
    case RE2::ErrorRepeatSize:
      return unsupported_pattern("a repetition count that descends or passes 1000");
    default:
      return unsupported_pattern(program->error_arg());
  }
}

}  // namespace

Result<Regex> Regex::compile(std::string_view pattern, std::string_view flags) {
  if (flags.find_first_not_of("imsU") != std::string_view::npos) {
    return fail(fmt::format("the flags '{}' are not supported", flags),
                "use any of i, m, s and U; regexp_replace also takes g");
  }
  const std::string whole =
      flags.empty() ? std::string(pattern) : fmt::format("(?{}){}", flags, pattern);
  const Re2Pattern plain = TRY(to_re2(whole, Subject::kAscii));
  Regex regex;
  regex.plain_ = TRY(compile_program(plain.pattern));
  regex.unicode_is_marked_ = plain.has_word_boundary;
  if (plain.has_word_boundary) {
    // Skipping whole triples keeps the match in step with the markers.
    const Re2Pattern marked = TRY(to_re2(whole, Subject::kMarked));
    regex.unicode_ = TRY(compile_program(fmt::format("(?s:...)*?({})", marked.pattern)));
  } else if (plain.has_class_escape) {
    const Re2Pattern unicode = TRY(to_re2(whole, Subject::kUnicode));
    regex.unicode_ = TRY(compile_program(unicode.pattern));
  }
  return regex;
}

const RE2& Regex::program_for(std::string_view text) const {
  return unicode_ && !is_ascii(text) ? *unicode_ : *plain_;
}

bool Regex::occurs_in(std::string_view text) const {
  // RE2 also tries \B between the bytes of a character; the marked program does not.
  if (unicode_is_marked_ && !is_ascii(text)) return Matches(*this, text).next();
  return RE2::PartialMatch(text, program_for(text));
}

std::optional<std::size_t> Regex::group_named(std::string_view name) const {
  const auto& groups = plain_->NamedCapturingGroups();
  const auto found = groups.find(std::string(name));
  if (found == groups.end()) return std::nullopt;
  return found->second;
}

Matches::Matches(const Regex& regex, std::string_view text, std::size_t last_group)
    : program_(regex.program_for(text)),
      // A null pointer is how RE2 tells of a group that took no part.
      text_(text.empty() ? "" : text),
      groups_(std::min(last_group, regex.group_count()) + 1) {
  if (!regex.unicode_is_marked_ || &program_ == regex.plain_.get()) return;
  for (std::string_view rest = text;;) {
    text_offsets_.push_back(text.size() - rest.size());
    marked_offsets_.push_back(marked_.size());
    if (rest.empty()) break;
    const std::string_view character = take_character(rest);
    const char marker = marker_for(code_point(character));
    ((marked_ += marker) += character) += marker;
  }
}

bool Matches::next() {
  if (!std::exchange(started_, true)) return search_from(0);
  const std::size_t previous_end = end();
  if (!search_from(previous_end)) return false;
  if (end() > previous_end) return true;
  // An empty match may not touch the one before.
  return previous_end < text_.size() &&
         search_from(previous_end + offset_after(text_.substr(previous_end), 1));
}

std::optional<std::string_view> Matches::group(std::size_t number) const {
  if (number >= groups_.size() || groups_[number].data() == nullptr) return std::nullopt;
  return groups_[number];
}

bool Matches::search_from(std::size_t offset) {
  if (marked_.empty()) {
    return program_.Match(text_, offset, text_.size(), RE2::UNANCHORED, groups_.data(),
                          static_cast<int>(groups_.size()));
  }
  const auto convert = [](std::size_t place, const auto& from, const auto& to) {
    return to[std::ranges::lower_bound(from, place) - from.begin()];
  };
  std::vector<std::string_view> found(groups_.size() + 1);
  if (!program_.Match(marked_, convert(offset, text_offsets_, marked_offsets_), marked_.size(),
                      RE2::ANCHOR_START, found.data(), static_cast<int>(found.size()))) {
    return false;
  }
  for (std::size_t i = 0; i < groups_.size(); ++i) {
    const std::string_view group = found[i + 1];
    groups_[i] = {};
    if (group.data() == nullptr) continue;
    const std::size_t start = group.data() - marked_.data();
    const std::size_t first = convert(start, marked_offsets_, text_offsets_);
    groups_[i] =
        text_.substr(first, convert(start + group.size(), marked_offsets_, text_offsets_) - first);
  }
  return true;
}

}  // namespace penstock::sql::text
