#include "sinks/postgres/undo/undo_plan.h"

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
      } else if (rule_.updates && entries_[i].leaves_traces) {
        has_traces_ = true;
      }
    }
    if (differ()) repair(entries_[first].key);
    return i;
  }

 private:
  bool differ() const { return actual_ != wanted_ || !revived_.empty() || has_traces_; }

  std::size_t after(std::size_t row, std::size_t i) const {
    if (entries_[i].deletes) return kNoRow;
    const std::size_t incoming = new_row_number(i);
    const ConflictRule& rule = entries_[i].revises ? revising_rule_ : rule_;
    return row == kNoRow || rule.replaces(ranks_, incoming, row) ? incoming : row;
  }

  // A step that found the work of an orphan is merged into the one before it.
  void begin_step(std::size_t i) {
    const bool merged = differ();
    actual_ = entries_[i].old_row.empty() ? kNoRow : old_row_number(i);
    if (merged) return;
    wanted_ = actual_;
    beneath_.clear();
    step_ = entries_[i].step;
    found_ = entries_[i].old_row;
  }

  void keep(std::size_t i) {
    const std::size_t replaced = std::exchange(wanted_, after(wanted_, i));
    if (wanted_ == kNoRow) {
      beneath_.clear();
    } else if (replaced != kNoRow && replaced != wanted_ &&
               (was_stored(replaced) || entries_[replaced / 2].written.empty() ||
                entries_[replaced / 2].written != entries_[i].written)) {
      beneath_.push_back(replaced);
    }
    Entry& kept = plan_.entries.emplace_back(entries_[i]);
    kept.step = step_;
    kept.old_row = std::exchange(found_, {});
    if (kept.deletes && !revived_.empty()) kept.new_row = std::exchange(revived_, {});
  }

  static bool was_stored(std::size_t row) { return row == old_row_number(row / 2); }

  std::string_view image(std::size_t row) const {
    return was_stored(row) ? entries_[row / 2].old_row : entries_[row / 2].new_row;
  }

  // Of equal names in a JSON object, Postgres keeps the last.
  std::string_view wanted_row() {
    if (beneath_.empty()) return image(wanted_);
    std::string& merged = plan_.merged.emplace_back("{");
    for (const std::size_t row : beneath_) {
      merged.append(image(row).substr(1, image(row).size() - 2)).append(", ");
    }
    return merged.append(image(wanted_).substr(1));
  }

  void repair(std::string_view key) {
    if (wanted_ == kNoRow) return plan_.deletes.push_back(key);
    const std::string_view row = wanted_row();
    if (rule_.updates && actual_ != kNoRow && revived_.empty()) return plan_.updates.push_back(row);
    plan_.deletes.push_back(key);
    plan_.inserts.push_back(row);
    plan_.revived.push_back(revived_);
    if (was_stored(wanted_)) plan_.reinserted.push_back(row);
  }

  std::span<const Entry> entries_;
  const ConflictRule& rule_;
  const ConflictRule revising_rule_ = rule_.for_revisions();
  const Ranks& ranks_;
  UndoPlan& plan_;
  std::size_t actual_ = kNoRow;  // The number of the image that the table holds.
  std::size_t wanted_ = kNoRow;  // And of the one that it should.
  // Those that it replaced, and whose values remain in any column that it did not write.
  std::vector<std::size_t> beneath_;
  bool has_traces_ = false;
  std::string_view revived_;  // The row that only an orphan deleted.
  std::int64_t step_ = 0;     // The step that kept entries join.
  std::string_view found_;    // What that step found, until a kept entry holds it.
};

}  // namespace

UndoPlan plan_undo(std::span<const Entry> entries, const ConflictRule& rule, const Ranks& ranks) {
  UndoPlan plan;
  for (std::size_t i = 0; i < entries.size();) i = Replay(entries, rule, ranks, plan).run(i);
  return plan;
}

}  // namespace penstock::sinks::pg
