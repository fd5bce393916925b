#include "engine/plan/node_reader.h"

#include <algorithm>

#include <arrow/type.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/text.h"
#include "engine/plan/node_keys.h"

namespace penstock::engine {
namespace {

// These are refused by name, not as a misspelling.
std::string_view turbo_types(std::string_view role) {
  if (role == "source") return "clickhouse hybrid";
  return role == "sink" ? "mysql sqs_sink pubsub s2_sink" : "";
}

}  // namespace

bool has_type(const config::Node& node, std::string_view type) {
  return node.type && node.type->value == type;
}

config::Settings NodeReader::settings(const config::Node& node, std::string_view role,
                                      std::span<const config::Key> own,
                                      std::span<const config::Key> shared) const {
  std::vector<config::Key> all(keys::kEveryNode.begin(), keys::kEveryNode.end());
  all.append_range(own);
  all.append_range(shared);
  return config::Settings::read(node.body, all, fmt::format("{} '{}'", role, node.name.value),
                                node.name.span, diagnostics);
}

NodeContext NodeReader::context(const config::Node& node, const config::Settings& settings) const {
  return {file.name,           node.name.value,   file.job,
          options.offline,     settings,          options.environment,
          options.log,         diagnostics,       options.folder.string(),
          options.clear_state, file.resources,    options.read_only,
          &file.top,           options.is_patient};
}

std::vector<std::string> NodeReader::key(const config::Settings& settings,
                                         const arrow::Schema* schema) const {
  std::vector<std::string> key;
  for (const auto& [column, span] : settings.list("primary_key")) {
    if (std::ranges::contains(key, column)) {
      diagnostics.error(span, fmt::format("'{}' is in the primary key twice", column),
                        "name each column once");
    } else if (schema != nullptr && schema->GetFieldIndex(column) < 0) {
      diagnostics.error(
          span, fmt::format("{} has no column '{}' for its primary key", settings.owner(), column),
          suggest(column, schema->field_names()));
    } else {
      key.push_back(column);
    }
  }
  return key;
}

Emit NodeReader::emit(const config::Settings& settings) const {
  const std::string word = ascii_lower(trim(settings.text_or("emit", "latest")));
  if (word == "latest") return {};
  if (word == "finalized") return {.is_finalized = true};
  const std::optional<std::int64_t> depth = parse_int64(word);
  if (depth && *depth >= 0 && *depth <= keys::kMaxConfirmations) return {.confirmations = *depth};
  diagnostics.error(
      settings.span("emit"),
      fmt::format("emit must be latest, finalized or a number of confirmations up to {}, not '{}'",
                  keys::kMaxConfirmations, settings.text_or("emit", "")),
      "write `emit: finalized` for rows that are never undone, or `emit: 12` to wait for 12 more "
      "blocks");
  return {};
}

void NodeReader::refuse_type(const config::Node& node, std::string_view role,
                             std::vector<std::string> ours) const {
  if (!node.type) return;
  if (role == "transform") ours.emplace_back("dynamic_table");
  const std::string& type = node.type->value;
  if (!type.empty() && std::ranges::contains(split(turbo_types(role), ' '), type)) {
    diagnostics.error(node.type->span, fmt::format("`{}` {}s are not supported", type, role),
                      fmt::format("the {} types are: {}", role, fmt::join(ours, ", ")));
  } else {
    diagnostics.error(node.type->span, fmt::format("unknown {} type '{}'", role, type),
                      suggest(type, ours));
  }
}

}  // namespace penstock::engine
