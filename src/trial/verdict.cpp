#include "trial/verdict.h"

#include <algorithm>
#include <chrono>
#include <ranges>

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/text.h"
#include "engine/history/rules.h"
#include "trial/values.h"

namespace penstock::trial {
namespace {

std::string utc(std::int64_t seconds) {
  return fmt::format("{:%F %T} UTC", std::chrono::sys_seconds(std::chrono::seconds(seconds)));
}

class Judge {
 public:
  Judge(const Verdict& verdict, Batch rows)
      : verdict_(verdict),
        sink_(*verdict.standing.node),
        source_(*verdict.transaction.source),
        block_(verdict.transaction.mined.block),
        rows_(std::move(rows)),
        state_(verdict.standing.state_for(source_.name, block_)),
        history_(engine::history_tables(verdict.plan, sink_, &source_)) {}

  Result<std::string> judge() const {
    const Standing& standing = verdict_.standing;
    const std::int64_t start = state_.origin.at(source_.name).through.unit + 1;
    // Before the start, a row is there only for the sake of a key's history.
    const bool is_early = block_ < start;
    if (!standing.keeps_position)
      return fmt::format("keeps no position; a run that reads block {} gives it {}", block_,
                         what());
    if (is_early && keys_with_history(verdict_.trace).empty()) {
      return fmt::format("gets no row: block {} lies before its start, which {} block {}", block_,
                         standing.has_run ? "was" : "would be", start);
    }
    const Cursor stored = cursor_for(state_, source_.name, rows_);
    if (stored.through.unit < block_ && block_ > source_.range.last_unit.value_or(block_)) {
      return fmt::format("gets no row: block {} lies after the end of {}, which is block {}",
                         block_, source_.label(), *source_.range.last_unit);
    }
    if (!standing.has_run) return not_reached("it has not run");
    if (stored.through.unit < 0) return not_reached("it has committed no block");
    if (stored.through.unit < block_)
      return not_reached(fmt::format("it stands at block {}", stored.through.unit));
    if (stored.final_through.unit < block_ &&
        TRY(source_.source->surviving(stored, verdict_.stop)).through.unit < block_) {
      return not_reached("it is on a fork that a reorg has replaced, and will go back");
    }
    if (const Stage* failed = verdict_.trace.failure_before(sink_))
      return fmt::format("has passed block {}, though {} fails now", block_, failed->label);
    const auto rejection =
        standing.rejections.find({source_.name, verdict_.trace.input.positions.front()});
    if (rejection != standing.rejections.end()) {
      return fmt::format("rejected {}: {}\n`penstock replay` offers its dead letters again",
                         rows_.size() > 1 ? "some of its rows" : "it",
                         on_one_line(rejection->second));
    }
    if (rows_.size() == 0) return absence();

    if (!history_.empty()) {
      const Trace paid = TRY(verdict_.retrace(TRY(engine::Receipt::of(stored)).paid));
      if (TRY(paid.rows_for(sink_)).size() < rows_.size() ||
          (is_early && keys_with_history(paid).empty())) {
        return fmt::format(
            "will get {} with the history of {}, which has not reached block {} yet\n"
            "_penstock_backfills shows how far each key has come",
            what(), fmt::join(keys_with_history(verdict_.trace), " and "), block_);
      }
    }
    return arrival();
  }

 private:
  std::string what() const { return count_of(rows_.size(), "row"); }
  std::string_view it() const { return rows_.size() == 1 ? "it" : "them"; }

  std::vector<std::string> keys_with_history(const Trace& trace) const {
    std::vector<std::string> keys;
    for (const engine::TableNode* table : history_) {
      for (const auto& [key, entry] : trace.counted.at(table->name)) {
        if (entry.presence.since == lookup::Presence::kAlways)
          keys.push_back(abridged(spelled_text(key)));
      }
    }
    return keys;
  }

  std::string not_reached(std::string_view place) const {
    std::string text = fmt::format("has not reached block {} yet: {}", block_, place);
    const Source& source = *source_.source;
    if (const auto due = source.newest_unit_seen(sink_.emit);
        sink_.emit.is_delayed() && due < block_) {
      text += sink_.emit.is_finalized
                  ? "\nit waits for that block to be final (emit: finalized)"
                  : fmt::format("\nit waits for {} (emit: {})",
                                count_of(block_ - due.value_or(-1), "more block"),
                                sink_.emit.confirmations);
    }
    if (const Stage* failed = verdict_.trace.failure_before(sink_))
      return fmt::format("{}\nit cannot pass that block while {} fails", text, failed->label);
    return fmt::format("{}\nas things stand, it will get {}", text, what());
  }

  std::string note_of_change() const {
    return verdict_.standing.has_changed
               ? "\nthe pipeline file has changed since it last ran, so it may have got other rows"
               : "";
  }

  // Without its history, a key counts only for the blocks that are read after it is added.
  Result<std::string> notes_of_late_keys() const {
    const std::int64_t mined_at = verdict_.transaction.mined.timestamp;
    std::string notes;
    for (const engine::TableNode& table : verdict_.plan.tables) {
      if (!sink_.checked.contains(table.name) || std::ranges::contains(history_, &table)) continue;
      for (const auto& [key, entry] : verdict_.trace.counted.at(table.name)) {
        if (entry.presence.since != lookup::Presence::kAlways) continue;
        const auto added_at = TRY(table.table->store().time_of(key, verdict_.stop));
        if (added_at && *added_at < mined_at) continue;
        notes += fmt::format("\n{} counted only if it was in {} when the block was read",
                             abridged(spelled_text(key)), table.table->label());
        if (added_at)
          notes += fmt::format("; its row is from {}, and the block from {}", utc(*added_at),
                               utc(mined_at));
      }
    }
    return notes;
  }

  bool has_random_key() const {
    const std::vector<std::string> key = sink_.sink->key();
    return std::ranges::any_of(key, [&](const auto& name) { return is_fleeting(sink_, name); });
  }

  Result<Arrival> look_for(const Batch& rows) const {
    if (has_random_key()) return Arrival::kUnknown;
    return sink_.sink->look_for(rows, verdict_.stop);
  }

  // Under such a key as an address, the stored row may be that of another log.
  bool may_share_key() const {
    const std::vector<std::string> key = sink_.sink->key();
    return !key.empty() && std::ranges::none_of(key, [&](const std::string& name) {
      const auto facts = sink_.columns.find(name);
      return name == "log_index" || (facts != sink_.columns.end() && facts->second.names_fork);
    });
  }

  // For rows that are dropped with today's keys.
  Result<std::string> absence() const {
    std::string doubts = note_of_change();
    if (sink_.checked.empty()) return "gets no row" + doubts;
    for (const OtherPast& past : verdict_.other_pasts()) {
      const Batch rows = TRY(past.trace.rows_for(sink_));
      if (!sink_.checked.contains(past.table->name) || rows.size() == 0) continue;
      const Arrival found = TRY(look_for(rows));
      if (found == Arrival::kMissing) continue;
      const std::string then =
          fmt::format("{} was {}in {} when the block was read", abridged(spelled_text(past.key)),
                      past.is_listed ? "not " : "", past.table->table->label());
      const std::string count = count_of(rows.size(), "row");
      if (found == Arrival::kStored && !may_share_key()) {
        return fmt::format("has it, though it is dropped now: {} in its table\nmost likely, {}",
                           count, then);
      }
      doubts += fmt::format("\nit got {} if {}", count, then);
    }
    return doubts.empty() ? "gets no row" : "gets no row now" + doubts;
  }

  Result<std::string> arrival() const {
    const Arrival found = TRY(look_for(rows_));
    if (found == Arrival::kStored && !may_share_key())
      return fmt::format("has {}: {} in its table", it(), what());
    const std::string doubts = note_of_change() + TRY(notes_of_late_keys());
    if (found == Arrival::kStored) {
      return fmt::format("has a row with its key, {}\nthat may be another row with the same key{}",
                         spelled_row(*rows_.rows, 0, sink_.sink->key()), doubts);
    }
    if (found == Arrival::kMissing) {
      return fmt::format("has passed block {}, but its table lacks {}{}", block_, it(),
                         doubts.empty() ? "\na later row or a user may have deleted it" : doubts);
    }
    if (found == Arrival::kQueued)
      return fmt::format("holds {} that its destination has not confirmed yet{}", what(), doubts);
    return doubts.empty() ? fmt::format(
                                "should have {}: it has passed block {}, which gives it {}\n"
                                "that does not show whether a row was skipped or "
                                "discarded, or read under earlier SQL",
                                it(), block_, what())
                          : fmt::format("has passed block {}, which now gives it {}{}", block_,
                                        what(), doubts);
  }

  const Verdict& verdict_;
  const engine::SinkNode& sink_;
  const engine::SourceNode& source_;
  std::int64_t block_;
  Batch rows_;
  const SinkState& state_;
  std::vector<const engine::TableNode*> history_;
};

}  // namespace

Result<std::string> Verdict::find() const {
  if (standing.failure) return std::unexpected(*standing.failure);
  return Judge(*this, TRY(trace.rows_for(*standing.node))).judge();
}

}  // namespace penstock::trial
