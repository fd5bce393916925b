#include "trial/replies.h"

#include <algorithm>

#include <arrow/record_batch.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/json.h"
#include "formats/json_row.h"

namespace penstock::trial {
namespace {

std::string entries_of(const arrow::RecordBatch& rows, std::int64_t row,
                       const std::vector<std::string>& columns) {
  std::vector<std::string> entries;
  entries.reserve(columns.size());
  for (const std::string& name : columns) {
    entries.push_back(
        fmt::format("{}: {}", spelled_name(name), spelled(*rows.GetColumnByName(name), row)));
  }
  return fmt::format("{{{}}}", fmt::join(entries, ", "));
}

// By the transform's key, if that is among the columns that are sent.
std::string row_to_match(const engine::TransformNode& node, const Batch& sent, std::int64_t row) {
  const auto is_sent = [&](const std::string& name) {
    return sent.rows->GetColumnByName(name) != nullptr;
  };
  return entries_of(*sent.rows, row,
                    std::ranges::all_of(node.key, is_sent) ? node.key : sent.rows->ColumnNames());
}

}  // namespace

Result<Batch> replay_replies(const Replies& replies, const engine::TransformNode& node,
                             const sql::Inputs& inputs) {
  const Batch& sent = inputs.at(node.inputs.front());
  std::span<const RecordedReply> own;
  if (replies.contains(node.name)) own = replies.at(node.name);
  std::vector<Batch> answers;
  for (std::int64_t row = 0; row < sent.size(); ++row) {
    const auto reply = std::ranges::find_if(own, [&](const RecordedReply& each) {
      return std::ranges::all_of(each.row.entries, [&](const config::YamlEntry& entry) {
        return matches(entry.value, *sent.rows->GetColumnByName(entry.key.value), row);
      });
    });
    if (reply == own.end()) {
      return fail("the case does not say what the service answers",
                  fmt::format("add this under `replies`: {}: [{{row: {}, returns: {{...}}}}]",
                              spelled_name(node.name), row_to_match(node, sent, row)));
    }
    // Of two members with one name, the first counts.
    std::string object;
    append_json_row(object, *sent.rows, row);
    for (const auto& [name, value] : reply->returns.entries)
      object.insert(1, fmt::format("{}:{},", spelled_text(name.value), spelled(value)));
    answers.push_back(
        {sent.stream, TRY(row_from_json(object, node.schema)), {sent.positions[row]}});
  }
  Batch answered = TRY(joined(node.schema, answers));
  answered.stream = sent.stream;
  answered.positions = sent.positions;
  return answered;
}

std::vector<std::string> spelled_replies(const engine::TransformNode& node, const Batch& sent,
                                         const Batch& answered) {
  std::vector<std::string> replies;
  for (std::int64_t row = 0; row < sent.size(); ++row) {
    std::vector<std::string> changed = answered.rows->ColumnNames();
    std::erase_if(changed, [&](const std::string& name) {
      const auto before = sent.rows->GetColumnByName(name);
      return before && spelled(*before, row) == spelled(*answered.rows->GetColumnByName(name), row);
    });
    replies.push_back(fmt::format("{{row: {}, returns: {}}}", row_to_match(node, sent, row),
                                  entries_of(*answered.rows, row, changed)));
  }
  return replies;
}

}  // namespace penstock::trial
