#include "engine/history/difference.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "connector/routing.h"

namespace penstock::engine {
namespace {

using RowNumbers = std::vector<std::int32_t>;

// The rows of one key in one block or, without a key, those of one position.
struct RowGroup {
  RowNumbers before;
  RowNumbers after;
};

class Comparison {
 public:
  Comparison(const Batch& before, const Batch& after, const HistoryStyle& style)
      : style_(style),
        old_rows_(*before.rows, before.rows->schema()->field_names()),
        new_rows_(*after.rows, after.rows->schema()->field_names()) {}

  Result<> compare(const RowGroup& group, bool is_unsure) {
    if (group.before.empty() && !is_unsure) {
      added.append_range(group.after);
      return {};
    }
    const auto is_same = [&](std::int32_t old_row, std::int32_t new_row) {
      return old_rows_.key(old_row) == new_rows_.key(new_row);
    };
    if (std::ranges::equal(group.before, group.after, is_same)) return {};
    std::vector<std::string> unmatched;
    for (const std::int32_t row : group.before) unmatched.emplace_back(old_rows_.key(row));
    RowNumbers fresh;
    for (const std::int32_t row : group.after) {
      const auto same = std::ranges::find(unmatched, new_rows_.key(row));
      if (same == unmatched.end()) {
        fresh.push_back(row);
      } else {
        unmatched.erase(same);
      }
    }
    if (!style_.key.empty()) return revise_key(group, std::move(fresh));
    if (fresh.empty() && unmatched.empty()) return {};
    if (unmatched.empty() && !is_unsure) {
      added.append_range(fresh);
    } else {
      gone.append_range(group.before);
      revised.append_range(group.after);
    }
    return {};
  }

  RowNumbers added;
  RowNumbers gone;
  RowNumbers revised;

 private:
  Result<> revise_key(const RowGroup& group, RowNumbers fresh) {
    if (group.after.empty() && style_.columns.key_recurs) {
      return fail("a new key takes away a row, and the earlier rows of that row's key are gone",
                  "filter so that a new key only adds rows");
    }
    if (group.after.empty()) {
      gone.push_back(group.before.back());
      return {};
    }
    revised.push_back(style_.first_stays ? group.after.front() : group.after.back());
    std::erase(fresh, revised.back());
    added.append_range(fresh);
    return {};
  }

  const HistoryStyle& style_;
  KeyReader old_rows_;
  KeyReader new_rows_;
};

Result<Batch> rows_in_order(const Batch& batch, RowNumbers rows) {
  std::ranges::sort(rows);
  return rows.empty() ? batch.slice(0, 0) : batch.take(rows);
}

}  // namespace

Result<Difference> difference(const Batch& before, const Batch& after, const HistoryStyle& style,
                              Position unsure_through) {
  std::map<std::pair<Position, std::string>, RowGroup> groups;
  const auto gather = [&](const Batch& batch, RowNumbers RowGroup::* side) {
    KeyReader keys(*batch.rows, style.key);
    for (std::int32_t row = 0; row < batch.size(); ++row) {
      const Position at = batch.positions[row];
      const Position place = style.key.empty() ? at : Position::end_of(at.unit);
      (groups[{place, std::string(keys.key(row))}].*side).push_back(row);
    }
  };
  gather(before, &RowGroup::before);
  gather(after, &RowGroup::after);

  Comparison comparison(before, after, style);
  for (const auto& [place, group] : groups)
    TRY(comparison.compare(group, place.first <= unsure_through));

  Difference result{TRY(rows_in_order(after, std::move(comparison.added)))};
  if (comparison.gone.empty() && comparison.revised.empty()) return result;
  Batch gone = TRY(rows_in_order(before, std::move(comparison.gone)));
  Batch revised = TRY(rows_in_order(after, std::move(comparison.revised)));
  result.revision = {std::move(gone), std::move(revised), style.columns, unsure_through};
  return result;
}

}  // namespace penstock::engine
