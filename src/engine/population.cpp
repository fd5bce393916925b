#include "engine/population.h"

#include <deque>
#include <optional>
#include <utility>

#include <absl/container/flat_hash_set.h>
#include <arrow/array/array_binary.h>
#include <fmt/format.h>
#include <simdjson.h>

#include "engine/checkpoint_json.h"
#include "engine/resume.h"
#include "lookup/key_text.h"

namespace penstock::engine {
namespace {

constexpr std::chrono::seconds kSaveInterval{1};
constexpr std::chrono::seconds kSaveIntervalInOutage{60};

struct Stored {
  Cursor origin;
  Cursor cursor;
  std::string definition;
};

// Each cursor has its version.
std::string progress_json(const Stored& stored) {
  return fmt::format(R"({{"definition":"{}","cursors":{}}})", stored.definition,
                     to_json({{"origin", stored.origin}, {"newest", stored.cursor}}));
}

Result<Stored> parse_progress(const std::string& json) {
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
  const Checkpoint both = TRY(checkpoint_from_json(simdjson::minify(cursors)));
  if (!both.contains("origin") || !both.contains("newest")) return damaged();
  return Stored{both.at("origin"), both.at("newest"), std::string(definition)};
}

}  // namespace

Result<Population> Population::resume(const TableNode& node, const SourceNode& source,
                                      const Cursor& start, bool starts_now, const Log& log,
                                      std::stop_token stop) {
  Population population(node, source.name);
  population.origin_ = population.cursor_ = start;
  const std::string progress = TRY(node.table->store().take_over(source.name, stop));
  lookup::Filling first;
  if (!progress.empty()) {
    const Stored stored = TRY(parse_progress(progress));
    TRY(check_same_stream(source.name, stored.origin, start));
    const bool starts_earlier = start.through < stored.origin.through;
    if (!starts_earlier && stored.definition == node.definition) {
      population.origin_ = stored.origin;
      population.cursor_ = stored.cursor;
      return population;
    }
    if (starts_now && !starts_earlier) population.origin_ = stored.origin;
    log.warn(
        "dynamic table '{}': {}, so it reads source '{}' again from {} {}. Its keys stay, and the "
        "sinks that check it wait and keep their positions; --clear-state starts both over",
        node.name, starts_earlier ? "its source now starts earlier" : "what fills it has changed",
        source.name, source.source->shape().unit_name, population.origin_.through.unit + 1);
    // It will not be there to see whether their blocks survive.
    first.undo_after = stored.cursor.final_through;
  }
  population.cursor_ = population.origin_;
  TRY(population.commit(std::move(first), population.origin_, stop));
  return population;
}

Result<> Population::advance(const Batch* found, const Cursor& to, std::stop_token stop) {
  lookup::Filling filling;
  std::deque<std::string> normal_forms;
  absl::flat_hash_set<std::string_view> seen;
  const auto values = found != nullptr ? found->rows->column(0) : nullptr;
  for (std::int64_t row = 0; values && row < values->length(); ++row) {
    if (values->IsNull(row)) continue;
    std::string_view key = static_cast<const arrow::StringArray&>(*values).GetView(row);
    if (auto normal = lookup::normal_form(key, node_->table->options().ignore_case)) {
      key = normal_forms.emplace_back(*std::move(normal));
    }
    const Position at = found->positions[row];
    if (key.size() > lookup::kMaxKeyBytes) {
      return fail(fmt::format("the row at {}:{} of '{}' gives a key of {} bytes; the limit is {}",
                              at.unit, at.index, stream_, key.size(), lookup::kMaxKeyBytes),
                  "filter such rows out, or store and check md5(...) of the value");
    }
    if (!seen.insert(key).second) continue;
    filling.keys.push_back(key);
    filling.found_at.push_back(at);
  }
  if (!filling.keys.empty()) return commit(std::move(filling), to, stop);

  if (to == cursor_) return {};
  is_saved_ = false;
  if (Clock::now() >= next_save_) TRY(save_at(to, stop));
  cursor_ = to;
  return {};
}

Result<> Population::rewind(const Cursor& to, std::stop_token stop) {
  return commit({.undo_after = to.through}, to, stop);
}

Result<> Population::save(std::stop_token stop) {
  return is_saved_ ? Result<>() : save_at(cursor_, stop);
}

Result<> Population::save_at(const Cursor& cursor, std::stop_token stop) {
  auto saved = commit({}, cursor, stop);
  if (saved || saved.error().retry != Retry::kBackoff) return saved;
  next_save_ = Clock::now() + kSaveIntervalInOutage;
  return {};
}

Result<> Population::commit(lookup::Filling filling, const Cursor& to, std::stop_token stop) {
  filling.source = stream_;
  filling.settled = std::min(cursor_.final_through, to.final_through);
  filling.progress = progress_json({origin_, to, node_->definition});
  // If this fails it may still have happened, and saving the old cursor would then hide its keys
  // from a later rewind.
  if (filling.undo_after || !filling.keys.empty()) is_saved_ = true;
  TRY(node_->table->fill(filling, stop));
  cursor_ = to;
  is_saved_ = true;
  next_save_ = Clock::now() + kSaveInterval;
  return {};
}

}  // namespace penstock::engine
