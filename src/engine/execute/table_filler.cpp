#include "engine/execute/table_filler.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include <fmt/format.h>
#include <simdjson.h>

#include "connector/checkpoint_json.h"
#include "engine/start/resume.h"
#include "lookup/key_text.h"

namespace penstock::engine {
namespace {

constexpr std::chrono::seconds kSaveInterval{1};
constexpr std::chrono::seconds kSaveIntervalInOutage{60};

// Each cursor has its version.
std::string progress_json(const FillingProgress& stored) {
  Checkpoint cursors{{"origin", stored.origin}, {"newest", stored.cursor}};
  if (stored.earlier_pass) cursors["earlier_pass"] = *stored.earlier_pass;
  return fmt::format(R"({{"definition":"{}","cursors":{}{}}})", stored.definition, to_json(cursors),
                     stored.is_for_rebuild ? R"(,"rebuild":true)" : "");
}

Result<FillingProgress> parse_progress(const std::string& json) {
  const auto damaged = [] {
    return fail("its stored position is damaged", "start over with --clear-state");
  };
  simdjson::dom::parser parser;
  const auto document = parser.parse(json);
  std::string_view definition;
  simdjson::dom::element cursors;
  if (document["definition"].get(definition) != simdjson::SUCCESS ||
      document["cursors"].get(cursors) != simdjson::SUCCESS) {
    return damaged();
  }
  const Checkpoint all = TRY(checkpoint_from_json(simdjson::minify(cursors)));
  if (!all.contains("origin") || !all.contains("newest")) return damaged();
  FillingProgress stored{all.at("origin"), all.at("newest"), std::string(definition)};
  if (all.contains("earlier_pass")) stored.earlier_pass = all.at("earlier_pass");
  stored.is_for_rebuild = document["rebuild"].error() == simdjson::SUCCESS;
  return stored;
}

}  // namespace

Result<TableFiller> TableFiller::resume(const TableNode& node, const SourceNode& source,
                                        const Cursor& start, bool starts_now, const Log& log,
                                        std::stop_token stop) {
  TableFiller filler(node, source);
  filler.origin_ = start;
  const auto [progress, is_new_table] = TRY(node.table->store().take_over(source.name, stop));
  if (!progress.empty()) {
    const FillingProgress stored = TRY(parse_progress(progress));
    TRY(check_same_stream(source.name, stored.origin, start));
    filler.earlier_pass_ = stored.earlier_pass;
    std::string_view reason;
    if (start.through < stored.origin.through) {
      reason = "its source now starts earlier";
    } else if (is_new_table) {
      reason = "its table was dropped or replaced";
    } else if (stored.definition != node.definition) {
      reason = "what fills it has changed";
    } else {
      filler.origin_ = stored.origin;
      filler.cursor_ = stored.cursor;
      if (stored.is_for_rebuild) TRY(filler.commit({}, filler.cursor_, stop));
      return filler;
    }
    if (starts_now && stored.origin.through < start.through) filler.origin_ = stored.origin;
    if (!stored.earlier_pass || stored.earlier_pass->through < stored.cursor.through) {
      filler.earlier_pass_ = stored.cursor;
    }
    log.warn(
        "dynamic table '{}': {}, so it reads source '{}' again from {} {}. Its keys stay, and "
        "deleted ones that it finds come back. The sinks that check it wait, and keep their "
        "positions; --clear-state starts both over",
        node.name, reason, source.name, source.source->shape().unit_name,
        filler.origin_.through.unit + 1);
  }
  filler.cursor_ = filler.origin_;
  TRY(filler.commit({.starts_pass = true}, filler.origin_, stop));
  return filler;
}

Result<std::optional<FillingProgress>> TableFiller::follow(const TableNode& node,
                                                           const std::string& source,
                                                           std::stop_token stop) {
  const std::string progress = TRY(node.table->store().follow(source, stop));
  if (progress.empty()) return std::nullopt;
  return TRY(parse_progress(progress));
}

Cursor TableFiller::position() const {
  const std::scoped_lock lock(*moving_);
  return cursor_;
}

void TableFiller::move_to(const Cursor& cursor) {
  const std::scoped_lock lock(*moving_);
  cursor_ = cursor;
}

Result<> TableFiller::check_earlier_pass(const Cursor& to, std::stop_token stop) {
  if (!earlier_pass_ || to.through <= earlier_pass_->final_through) return {};
  const Cursor kept = TRY(source_->source->surviving(*earlier_pass_, stop));
  // A fork below this pass's own cursor is for the reader to report.
  if (kept.through < earlier_pass_->through) {
    TRY(commit({.undo_after = std::max(kept.through, cursor_.through)}, cursor_, stop));
  }
  earlier_pass_ = to.through < kept.through ? std::optional(kept) : std::nullopt;
  return {};
}

Result<> TableFiller::advance(const lookup::FoundKeys& found, const Cursor& to,
                              std::stop_token stop) {
  for (const auto& [key, at] : std::views::zip(found.keys(), found.found_at())) {
    if (key.size() <= lookup::kMaxKeyBytes) continue;
    return fail(fmt::format("the row at {}:{} of '{}' gives a key of {} bytes; the limit is {}",
                            at.unit, at.index, stream(), key.size(), lookup::kMaxKeyBytes),
                "filter such rows out, or store and check md5(...) of the value");
  }
  TRY(check_earlier_pass(to, stop));
  if (!found.keys().empty()) {
    return commit({.keys = found.keys(), .found_at = found.found_at(), .values = found.values()},
                  to, stop);
  }
  if (to == cursor_ && is_saved_) return {};
  is_saved_ = false;
  if (Clock::now() >= next_save_) TRY(save_at(to, stop));
  move_to(to);
  return {};
}

Result<> TableFiller::rewind(const Cursor& to, std::stop_token stop) {
  return commit({.undo_after = to.through}, to, stop);
}

Result<> TableFiller::save(std::stop_token stop) {
  return is_saved_ ? Result<>() : save_at(cursor_, stop);
}

Result<> TableFiller::save_at(const Cursor& cursor, std::stop_token stop) {
  auto saved = commit({}, cursor, stop);
  if (saved || saved.error().retry != Retry::kBackoff) return saved;
  next_save_ = Clock::now() + kSaveIntervalInOutage;
  return {};
}

Result<> TableFiller::commit(lookup::TableCommit filling, const Cursor& to, std::stop_token stop) {
  filling.source = stream();
  filling.settled = std::min(cursor_.final_through, to.final_through);
  filling.progress = progress_json(
      {origin_, to, node_->definition, earlier_pass_, node_->table->is_filled_for_rebuild()});
  // If this fails it may still have happened, and saving the old cursor would then hide its keys
  // from a later rewind.
  if (filling.undo_after || !filling.keys.empty()) is_saved_ = true;
  TRY(node_->table->fill(filling, stop));
  move_to(to);
  is_saved_ = true;
  next_save_ = Clock::now() + kSaveInterval;
  return {};
}

}  // namespace penstock::engine
