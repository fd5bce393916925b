#include "ops/lifecycle/pipeline_status.h"

#include <algorithm>
#include <optional>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/header_masking.h"
#include "base/text/json_object.h"
#include "base/text/text.h"
#include "config/variable_mask.h"
#include "http/server.h"
#include "ops/lifecycle/json_fields.h"

namespace penstock::ops::lifecycle {
namespace {

std::string progress_text(Json progress) {
  const std::int64_t lag = number_of(progress, "lag");
  const std::string reached =
      fmt::format("{} {}", text_of(progress, "unit"), number_of(progress, "committed"));
  if (lag == 0) return reached + ", caught up";
  return fmt::format("{}, {}%, {} behind", reached, member<double>(progress, "percent").value_or(0),
                     lag);
}

void ask_worker(const PipelineFolder& place, const config::VariableMask& mask,
                PipelineStatus& standing) {
  const auto answer = http::get_from_socket(place.socket(), "/status");
  simdjson::dom::parser parser;
  Json status;
  if (!answer || parser.parse(answer->body).get(status) != simdjson::SUCCESS) {
    if (standing.state == State::kStarting) return;
    standing.state = State::kDegraded;
    standing.cause = "its worker does not answer";
    return;
  }
  // It counts as running, and later as completed, only once the supervisor has stored that.
  const std::string state = text_of(status, "state");
  if (state == "starting") standing.state = State::kStarting;
  if (state == "degraded") standing.state = State::kDegraded;
  standing.cause = mask(text_of(status, "cause"));
  standing.status_json = trim(answer->body);
  const auto hide = [&](Json holder, std::string_view key) {
    std::string shown;
    append_json_string(shown, text_of(holder, key));
    std::string masked;
    append_json_string(masked, mask(text_of(holder, key)));
    if (const auto at = standing.status_json.find(shown); at != std::string::npos) {
      standing.status_json.replace(at, shown.size(), masked);
    }
  };
  hide(status, "cause");
  if (const auto error = member<Json>(status, "last_error")) hide(*error, "message");
  for (const Json node : items_of(status, "nodes")) {
    hide(node, "trouble");
    const auto keys = member<std::int64_t>(node, "keys").transform([](std::int64_t count) {
      return fmt::format("keys: {}", count);
    });
    standing.nodes.push_back(
        {text_of(node, "name"), text_of(node, "role"), number_of(node, "rows"),
         number_of(node, "commits"),
         member<Json>(node, "progress").transform(progress_text).value_or(keys.value_or(""))});
  }
}

std::optional<std::string> unless_empty(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

std::string masked_definition(const PipelineStatus& standing) {
  return mask_addresses(mask_header_values(standing.order.definition.text));
}

std::string json_of(const PipelineStatus& standing, bool with_definition) {
  JsonObject json;
  json.add("name", standing.name)
      .add("state", name_of(standing.state))
      .add("cause", unless_empty(standing.cause))
      .add("job", standing.order.definition.job)
      .add("applied_at", unless_empty(standing.order.applied_at))
      .add("crashes", standing.report.crashes)
      .add("clears_state", standing.clears_state)
      .add("status_page", unless_empty(standing.report.page));
  if (with_definition) {
    json.add("folder", standing.order.definition.folder)
        .add("definition", masked_definition(standing));
  }
  std::string text = json.text();
  text.insert(text.size() - 1,
              R"(,"status":)" + unless_empty(standing.status_json).value_or("null"));
  return text;
}

std::string summary_of(const PipelineStatus& standing) {
  if (!standing.cause.empty()) return standing.cause.substr(0, standing.cause.find('\n'));
  std::vector<std::string> sources;
  for (const NodeStanding& node : standing.nodes) {
    if (node.role == "source" && !node.progress.empty())
      sources.push_back(fmt::format("{}: {}", node.name, node.progress));
  }
  return fmt::to_string(fmt::join(sources, "; "));
}

std::string aligned(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], count_characters(row[i]));
    }
  }
  std::vector<std::string> lines;
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) line += fmt::format("{:{}}  ", row[i], widths[i]);
    lines.emplace_back(trim(line));
  }
  return fmt::to_string(fmt::join(lines, "\n"));
}

}  // namespace

Result<PipelineStatus> standing_of(const PipelineFolder& place) {
  // Asked first: once the supervisor is gone, its report is final.
  const bool is_supervised = place.has_supervisor();
  PipelineStatus standing{.name = place.name(), .order = TRY(place.order())};
  const Report& report = standing.report = TRY(place.report());
  standing.clears_state = place.has(Mark::kClearState);
  standing.state = report.state;
  const Definition& definition = standing.order.definition;
  const config::VariableMask mask(definition.source(), definition.values());
  standing.cause = mask(report.cause);
  if (is_supervised) {
    if (standing.is_active()) ask_worker(place, mask, standing);
    return standing;
  }
  standing.report.page.clear();
  if (standing.order.wish == Wish::kPause) {
    standing.state = State::kPaused;
    standing.cause.clear();
  } else if (report.state != State::kError && report.state != State::kCompleted) {
    standing.state = State::kStopped;
    standing.cause = "its supervisor is gone, as after a reboot";
  }
  return standing;
}

Result<std::vector<PipelineStatus>> all_standings(const Environment& environment) {
  const std::vector<PipelineFolder> places = TRY(PipelineFolder::all(environment));
  std::vector<PipelineStatus> standings;
  for (const PipelineFolder& place : places) {
    if (auto standing = standing_of(place)) {
      standings.push_back(*std::move(standing));
    } else if (place.exists()) {
      standings.push_back(
          {.name = place.name(), .state = State::kError, .cause = standing.error().describe()});
    }
  }
  return standings;
}

std::string list_text(const std::vector<PipelineStatus>& standings, bool as_json) {
  if (as_json) {
    std::vector<std::string> objects;
    objects.reserve(standings.size());
    for (const PipelineStatus& each : standings) objects.push_back(json_of(each, false));
    return fmt::format("[{}]", fmt::join(objects, ","));
  }
  if (standings.empty()) return "there are no pipelines; start one with `penstock apply FILE`";
  std::vector<std::vector<std::string>> rows{{"NAME", "STATE", "APPLIED", "DETAIL"}};
  for (const PipelineStatus& each : standings) {
    rows.push_back(
        {each.name, std::string(name_of(each.state)), each.order.applied_at, summary_of(each)});
  }
  return aligned(rows);
}

std::string details_text(const PipelineStatus& standing, bool as_json) {
  if (as_json) return json_of(standing, true);
  std::string text;
  const auto add = [&](std::string_view label, std::string_view value) {
    if (!value.empty()) text += fmt::format("{:13}{}\n", label, value);
  };
  add("name:", standing.name);
  add("state:", name_of(standing.state));
  add("cause:", standing.cause);
  add("applied:", standing.order.applied_at);
  add("folder:", standing.order.definition.folder);
  add("status page:", standing.report.page);
  if (standing.report.crashes > 0) add("crashes:", fmt::to_string(standing.report.crashes));
  if (standing.clears_state) add("pending:", "its state is cleared when it next starts");
  if (!standing.nodes.empty()) {
    std::vector<std::vector<std::string>> rows{{"NODE", "ROLE", "ROWS", "PROGRESS"}};
    for (const NodeStanding& node : standing.nodes) {
      rows.push_back(
          {node.name, node.role, fmt::to_string(node.rows),
           node.role == "sink" ? fmt::format("commits: {}", node.commits) : node.progress});
    }
    text += fmt::format("\n{}\n", aligned(rows));
  }
  std::string definition = masked_definition(standing);
  if (definition.ends_with('\n')) definition.pop_back();
  return fmt::format("{}\n{}", text, definition);
}

}  // namespace penstock::ops::lifecycle
