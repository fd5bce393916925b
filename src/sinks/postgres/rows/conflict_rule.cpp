#include "sinks/postgres/rows/conflict_rule.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace penstock::sinks::pg {

std::string ConflictRule::text() const {
  std::vector<std::string> words;
  words.reserve(conditions.size());
  for (const auto& [column, comparison] : conditions) {
    words.push_back(fmt::format(", {} {}", column, comparison));
  }
  std::ranges::sort(words);
  return fmt::format("{}{}", updates ? "update" : "nothing", fmt::join(words, ""));
}

ConflictRule ConflictRule::for_revisions() const {
  ConflictRule rule{.conditions = conditions};
  for (auto& [column, comparison] : rule.conditions) {
    if (comparison == "<" || comparison == ">") comparison += '=';
  }
  return rule;
}

bool ConflictRule::replaces(const Ranks& ranks, std::size_t incoming, std::size_t stored) const {
  if (!updates) return false;
  for (std::size_t i = 0; i < conditions.size(); ++i) {
    const std::int64_t left = ranks.at(incoming)[i];
    const std::int64_t right = ranks.at(stored)[i];
    if (left == 0 || right == 0) return false;
    const char order = left == right ? '=' : (left < right ? '<' : '>');
    if (!conditions[i].comparison.contains(order)) return false;
  }
  return true;
}

Result<Ranks> ConflictRule::rank(Connection& connection, std::string_view rows,
                                 const std::vector<postgres::Parameter>& parameters,
                                 std::stop_token stop) const {
  std::string places;
  std::string names;
  for (std::size_t i = 0; i < conditions.size(); ++i) {
    places +=
        fmt::format(", CASE WHEN v{0} IS NOT NULL THEN dense_rank() OVER (ORDER BY v{0}) END", i);
    names += fmt::format(", v{}", i);
  }
  const Reply reply = TRY(connection.execute(
      fmt::format("SELECT n{} FROM ({}) AS ranked (n{})", places, rows, names), parameters, stop));
  Ranks ranks;
  for (int row = 0; row < reply.size(); ++row) {
    auto& rank = ranks[static_cast<std::size_t>(reply.integer(row, 0))];
    for (int i = 1; i <= std::ssize(conditions); ++i) rank.push_back(reply.integer(row, i));
  }
  return ranks;
}

}  // namespace penstock::sinks::pg
