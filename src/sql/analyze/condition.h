#pragma once

// What a row must be like to matter, in a form that a source can ask its provider for. A condition
// may let through more than the SQL that it came from, and never less.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/text/text.h"

namespace penstock::sql {

// A column by which a source can search: lower-case text, made of up to `pieces` pieces of `width`
// bytes with commas between.
struct SearchColumn {
  std::string name;
  std::size_t width = 0;
  std::size_t pieces = 1;
  std::vector<std::string> choices;  // If given, all values that it can have but NULL.

  // Only choices may.
  bool has_capitals() const {
    return std::ranges::any_of(choices, [](const auto& each) { return each != ascii_lower(each); });
  }

  static SearchColumn one_of(std::string name, std::span<const std::string_view> choices) {
    return {std::move(name),
            std::numeric_limits<std::int32_t>::max(),
            1,
            {choices.begin(), choices.end()}};
  }
};

// One of the pieces of such a column, counted from 0.
struct Field {
  std::string column;
  std::size_t piece = 0;

  auto operator<=>(const Field&) const = default;
};

// The field is one of `values`, if those are given, and is a key of each of `tables`.
struct Restriction {
  std::optional<std::set<std::string>> values;
  std::set<std::string> tables;

  bool operator==(const Restriction&) const = default;
};

// All of it holds.
struct Term {
  std::map<Field, Restriction> fields;
  std::int64_t first_unit = std::numeric_limits<std::int64_t>::min();
  std::int64_t last_unit = std::numeric_limits<std::int64_t>::max();

  bool operator==(const Term&) const = default;
};

// Any of its terms holds.
class Condition {
 public:
  // Past this many, terms are merged into wider ones.
  static constexpr std::size_t kMostTerms = 16;

  static Condition never() { return {}; }
  static Condition always() { return Condition(Term{}); }
  explicit Condition(Term term) { add(std::move(term)); }

  const std::vector<Term>& terms() const { return terms_; }
  std::set<std::string> tables() const;

  void add(Term term);
  void add(const Condition& other);
  friend Condition both(const Condition& left, const Condition& right);

 private:
  Condition() = default;

  std::vector<Term> terms_;
};

}  // namespace penstock::sql
