#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <re2/re2.h>

#include "base/error.h"

namespace penstock::sql::text {

// A pattern with the meaning that DataFusion gives it. Several threads may use one at once.
class Regex {
 public:
  // `flags` are letters as in (?i).
  static Result<Regex> compile(std::string_view pattern, std::string_view flags);

  bool occurs_in(std::string_view text) const;
  // Not counting group 0, the whole match.
  std::size_t group_count() const { return plain_->NumberOfCapturingGroups(); }
  std::optional<std::size_t> group_named(std::string_view name) const;

 private:
  friend class Matches;

  const RE2& program_for(std::string_view text) const;

  std::unique_ptr<const RE2> plain_;
  // For text that is not ASCII, if plain_ is not right for it. Far larger, so slower.
  std::unique_ptr<const RE2> unicode_;
  bool unicode_is_marked_ = false;
};

// The matches in one text, from the left and without overlap.
class Matches {
 public:
  // Groups after `last_group` are not tracked, which is faster.
  Matches(const Regex& regex, std::string_view text, std::size_t last_group = 0);

  // False when there are no more.
  bool next();
  // Of the whole match, in bytes.
  std::size_t begin() const { return groups_[0].data() - text_.data(); }
  std::size_t end() const { return begin() + groups_[0].size(); }
  // Empty if the group does not exist or took no part in the match.
  std::optional<std::string_view> group(std::size_t number) const;

 private:
  bool search_from(std::size_t offset);

  const RE2& program_;
  std::string_view text_;
  std::vector<std::string_view> groups_;
  bool started_ = false;
  std::string marked_;                       // Empty unless the program needs markers.
  std::vector<std::size_t> text_offsets_;    // Of each character and the end, if marked.
  std::vector<std::size_t> marked_offsets_;  // The same places in marked_.
};

}  // namespace penstock::sql::text
