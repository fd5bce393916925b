#include "sinks/postgres/undo_plan.h"

#include <utility>

namespace penstock::sinks::pg {
namespace {

constexpr std::size_t kNoRow = SIZE_MAX;

// Replays one key's entries twice, side by side: as they happened, and without the orphans.
class Replay {
 public:
  Replay(std::span<const Entry> entries, const ConflictRule& rule, const Ranks& ranks,
         UndoPlan& plan)
      : entries_(entries), rule_(rule), ranks_(ranks), plan_(plan) {}

  // Returns the index at which the next key begins.
  std::size_t run(std::size_t first) {
    std::size_t i = first;
    for (; i < entries_.size() && entries_[i].key == entries_[first].key; ++i) {
      if (i == first || entries_[i].step != entries_[i - 1].step) begin_step(i);
      actual_ = after(actual_, i);
      if (!entries_[i].orphaned) {
        keep(i);
      } else if (entries_[i].deletes && wanted_ != kNoRow && revived_.empty()) {
        revived_ = entries_[i].new_row;
      }
    }
    if (differ()) repair(entries_[first].key);
    return i;
  }

 private:
  bool differ() const { return actual_ != wanted_ || !revived_.empty(); }

  std::size_t after(std::size_t row, std::size_t i) const {
    if (entries_[i].deletes) return kNoRow;
    const std::size_t incoming = new_row_number(i);
    return row == kNoRow || rule_.replaces(ranks_, incoming, row) ? incoming : row;
  }

  // A step that found the work of an orphan is merged into the one before it.
  void begin_step(std::size_t i) {
    const bool merged = differ();
    actual_ = entries_[i].old_row.empty() ? kNoRow : old_row_number(i);
    if (merged) return;
    wanted_ = actual_;
    step_ = entries_[i].step;
    found_ = entries_[i].old_row;
  }

  void keep(std::size_t i) {
    wanted_ = after(wanted_, i);
    Entry& kept = plan_.entries.emplace_back(entries_[i]);
    kept.step = step_;
    kept.old_row = std::exchange(found_, {});
    if (kept.deletes && !revived_.empty()) kept.new_row = std::exchange(revived_, {});
  }

  void repair(std::string_view key) {
    if (wanted_ == kNoRow) return plan_.deletes.push_back(key);
    const Entry& entry = entries_[wanted_ / 2];
    const bool was_stored = wanted_ == old_row_number(wanted_ / 2);
    const auto row = was_stored ? entry.old_row : entry.new_row;
    if (rule_.updates && actual_ != kNoRow && revived_.empty()) return plan_.updates.push_back(row);
    plan_.deletes.push_back(key);
    plan_.inserts.push_back(row);
    plan_.revived.push_back(revived_);
    if (was_stored) plan_.reinserted.push_back(row);
  }

  std::span<const Entry> entries_;
  const ConflictRule& rule_;
  const Ranks& ranks_;
  UndoPlan& plan_;
  std::size_t actual_ = kNoRow;  // The number of the image that the table holds.
  std::size_t wanted_ = kNoRow;  // And of the one that it should.
  std::string_view revived_;     // The row that only an orphan deleted.
  std::int64_t step_ = 0;        // The step that kept entries join.
  std::string_view found_;       // What that step found, until a kept entry holds it.
};

}  // namespace

UndoPlan plan_undo(std::span<const Entry> entries, const ConflictRule& rule, const Ranks& ranks) {
  UndoPlan plan;
  for (std::size_t i = 0; i < entries.size();) i = Replay(entries, rule, ranks, plan).run(i);
  return plan;
}

}  // namespace penstock::sinks::pg
