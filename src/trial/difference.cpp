#include "trial/difference.h"

#include <algorithm>
#include <optional>
#include <ranges>

#include <arrow/record_batch.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

namespace penstock::trial {
namespace {

constexpr std::size_t kMostRowsShown = 20;

// An expected row names only some columns, so it may fit several actual ones, and taking the first
// could leave another without any. This finds the most pairs, by augmenting paths.
class Pairing {
 public:
  Pairing(std::span<const Yaml> expected, const arrow::RecordBatch& actual)
      : expected_(expected), actual_(actual), partners_(actual.num_rows()) {
    std::vector<bool> is_tried(partners_.size());
    for (std::size_t row = 0; row < expected.size(); ++row) {
      if (pair(row, is_tried)) {
        is_tried.assign(is_tried.size(), false);
      } else {
        missing_.push_back(row);
      }
    }
  }

  const std::vector<std::size_t>& missing() const { return missing_; }

  std::vector<std::int64_t> unexpected() const {
    std::vector<std::int64_t> rows;
    for (const auto& [row, partner] : std::views::enumerate(partners_)) {
      if (!partner) rows.push_back(row);
    }
    return rows;
  }

  bool agrees(const config::YamlEntry& entry, std::int64_t row) const {
    return matches(entry.value, *actual_.GetColumnByName(entry.key.value), row);
  }

 private:
  bool fits(std::size_t wanted, std::size_t row) const {
    return std::ranges::all_of(expected_[wanted].entries, [&](const config::YamlEntry& entry) {
      return agrees(entry, static_cast<std::int64_t>(row));
    });
  }

  bool pair(std::size_t wanted, std::vector<bool>& is_tried) {
    for (const bool takes_over : {false, true}) {
      for (std::size_t row = 0; row < partners_.size(); ++row) {
        if (partners_[row].has_value() != takes_over || is_tried[row] || !fits(wanted, row))
          continue;
        is_tried[row] = true;
        if (takes_over && !pair(*partners_[row], is_tried)) continue;
        partners_[row] = wanted;
        return true;
      }
    }
    return false;
  }

  std::span<const Yaml> expected_;
  const arrow::RecordBatch& actual_;
  std::vector<std::optional<std::size_t>> partners_;  // For each actual row.
  std::vector<std::size_t> missing_;
};

// Those that the case names, or else all.
std::vector<std::string> columns_to_show(const Expectation& expected,
                                         const arrow::RecordBatch& actual) {
  std::vector<std::string> named;
  for (const Yaml& row : expected.rows) {
    for (const auto& [key, value] : row.entries) {
      if (!std::ranges::contains(named, key.value)) named.push_back(key.value);
    }
  }
  return named.empty() ? actual.ColumnNames() : named;
}

std::string spelled_expectation(const Yaml& row) {
  const auto spell = [](const config::YamlEntry& entry) {
    return fmt::format("{}: {}", spelled_name(entry.key.value), abridged(spelled(entry.value)));
  };
  return fmt::format("{{{}}}", fmt::join(row.entries | std::views::transform(spell), ", "));
}

}  // namespace

std::int64_t line_of(std::string_view text, Span span) {
  return 1 + std::ranges::count(text.substr(0, span.offset), '\n');
}

std::vector<std::string> differences(const Expectation& expected, const arrow::RecordBatch& actual,
                                     std::string_view text) {
  const Pairing pairing(expected.rows, actual);
  std::vector<std::int64_t> unexpected = pairing.unexpected();
  std::vector<std::string> lines;
  for (const std::size_t index : pairing.missing() | std::views::take(kMostRowsShown)) {
    const Yaml& row = expected.rows[index];
    const auto agreements = [&](std::int64_t other) {
      return std::ranges::count_if(row.entries,
                                   [&](const auto& entry) { return pairing.agrees(entry, other); });
    };
    const auto nearest = std::ranges::max_element(unexpected, {}, agreements);
    const std::int64_t line = line_of(text, row.text.span);
    if (nearest == unexpected.end()) {
      lines.push_back(fmt::format("missing, from line {}: {}", line, spelled_expectation(row)));
      continue;
    }
    lines.push_back(fmt::format("the row on line {} differs:", line));
    for (const config::YamlEntry& entry : row.entries) {
      if (pairing.agrees(entry, *nearest)) continue;
      lines.push_back(
          fmt::format("  {}: expected {}, got {}", entry.key.value, abridged(spelled(entry.value)),
                      abridged(spelled(*actual.GetColumnByName(entry.key.value), *nearest))));
    }
    unexpected.erase(nearest);
  }
  const std::vector<std::string> columns = columns_to_show(expected, actual);
  for (const std::int64_t row : unexpected | std::views::take(kMostRowsShown))
    lines.push_back("not expected: " + spelled_row(actual, row, columns));
  if (std::max(pairing.missing().size(), unexpected.size()) > kMostRowsShown)
    lines.emplace_back("and more");
  return lines;
}

}  // namespace penstock::trial
