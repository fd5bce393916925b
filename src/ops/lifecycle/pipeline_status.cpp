#include "ops/lifecycle/pipeline_status.h"

#include <algorithm>
#include <optional>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/header_masking.h"
#include "base/text/json_object.h"
#include "base/text/text.h"
#include "config/variable_mask.h"
#include "engine/monitor/status.h"
#include "http/server.h"
#include "ops/lifecycle/json_fields.h"

namespace penstock::ops::lifecycle {
namespace {

std::optional<std::string> time_in(Json holder, std::string_view key) {
  return member<double>(holder, key).transform([](double count) {
    return engine::roughly(engine::Seconds(count));
  });
}

std::string progress_text(Json progress) {
  constexpr double kRemarkableHeadAge = 60;
  const std::int64_t lag = number_of(progress, "lag");
  const std::int64_t committed = number_of(progress, "committed");
  const std::string unit = text_of(progress, "unit");
  const std::string awaited = text_of(progress, "waiting_for");
  const double percent = member<double>(progress, "percent").value_or(0);
  const std::string reached =
      committed < 0 ? fmt::format("no {} yet", unit) : fmt::format("{} {}", unit, committed);
  const auto lag_time = time_in(progress, "lag_seconds");
  if (!lag_time) return reached + ", lag unknown";
  if (lag > 0) return fmt::format("{}, {}%, {} behind, lag {}", reached, percent, lag, *lag_time);
  if (!awaited.empty()) return fmt::format("{}, {}%, waiting for {}", reached, percent, awaited);
  if (member<double>(progress, "head_age_seconds") < kRemarkableHeadAge)
    return reached + ", caught up";
  return fmt::format("{}, caught up with a head that is {} old", reached,
                     *time_in(progress, "head_age_seconds"));
}

std::string node_text(Json node) {
  if (const auto progress = member<Json>(node, "progress")) return progress_text(*progress);
  if (text_of(node, "role") == "sink") {
    const auto letters = member<std::int64_t>(node, "dead_letters");
    return fmt::format("commits: {}, lag: {}{}", number_of(node, "commits"),
                       time_in(node, "lag_seconds").value_or("unknown"),
                       letters > 0 ? fmt::format(", dead letters: {}", *letters) : "");
  }
  const auto keys = member<std::int64_t>(node, "keys");
  const auto backfill = member<Json>(node, "backfill");
  if (!keys) return "";
  if (!backfill) return fmt::format("keys: {}", *keys);
  return fmt::format("keys: {}, waiting for history: {}, failed: {}", *keys,
                     number_of(*backfill, "keys_waiting"), number_of(*backfill, "keys_failed"));
}

void ask_worker(const PipelineFolder& place, const config::VariableMask& mask,
                PipelineStatus& status) {
  const auto answer = http::get_from_socket(place.socket(), "/status");
  simdjson::dom::parser parser;
  Json reply;
  if (!answer || parser.parse(answer->body).get(reply) != simdjson::SUCCESS) {
    if (status.state == State::kStarting) return;
    status.state = State::kDegraded;
    status.cause = "its worker does not answer";
    return;
  }
  // It counts as running, and later as ended, only once the supervisor has stored that. One that
  // lags is running too, with a cause: `apply` must not wait for a backfill.
  const std::string state = text_of(reply, "state");
  if (state == "starting") status.state = State::kStarting;
  if (state == "degraded" || state == "error") status.state = State::kDegraded;
  status.cause = mask(text_of(reply, "cause"));
  status.status_json = trim(answer->body);
  const auto hide = [&](Json holder, std::string_view key) {
    std::string shown;
    append_json_string(shown, text_of(holder, key));
    std::string masked;
    append_json_string(masked, mask(text_of(holder, key)));
    if (const auto at = status.status_json.find(shown); at != std::string::npos) {
      status.status_json.replace(at, shown.size(), masked);
    }
  };
  hide(reply, "cause");
  if (const auto error = member<Json>(reply, "last_error")) hide(*error, "message");
  for (const Json node : items_of(reply, "nodes")) {
    hide(node, "trouble");
    status.nodes.push_back({text_of(node, "name"), text_of(node, "role"), number_of(node, "rows"),
                            number_of(node, "commits"), node_text(node)});
  }
  for (const Json each : items_of(reply, "rpc")) {
    status.calls.push_back({text_of(each, "chain"), text_of(each, "endpoint"),
                            text_of(each, "method"), number_of(each, "calls"),
                            number_of(each, "errors"), number_of(each, "bytes")});
  }
}

std::optional<std::string> unless_empty(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

std::string masked_definition(const PipelineStatus& status) {
  return mask_addresses(mask_header_values(status.order.definition.text));
}

std::string json_of(const PipelineStatus& status, bool with_definition) {
  JsonObject json;
  json.add("name", status.name)
      .add("state", name_of(status.state))
      .add("cause", unless_empty(status.cause))
      .add("job", status.order.definition.job)
      .add("applied_at", unless_empty(status.order.applied_at))
      .add("crashes", status.report.crashes)
      .add("clears_state", status.clears_state)
      .add("status_page", unless_empty(status.report.page));
  if (with_definition) {
    json.add("folder", status.order.definition.folder).add("definition", masked_definition(status));
  }
  std::string text = json.text();
  text.insert(text.size() - 1, R"(,"status":)" + unless_empty(status.status_json).value_or("null"));
  return text;
}

std::string summary_of(const PipelineStatus& status) {
  if (!status.cause.empty()) return status.cause.substr(0, status.cause.find('\n'));
  std::vector<std::string> sources;
  for (const NodeStatus& node : status.nodes) {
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

Result<PipelineStatus> status_of(const PipelineFolder& place) {
  // Asked first: once the supervisor is gone, its report is final.
  const bool is_supervised = place.has_supervisor();
  PipelineStatus status{.name = place.name(), .order = TRY(place.order())};
  const Report& report = status.report = TRY(place.report());
  status.clears_state = place.has(Mark::kClearState);
  status.state = report.state;
  const Definition& definition = status.order.definition;
  const config::VariableMask mask(definition.source(), definition.values());
  status.cause = mask(report.cause);
  if (is_supervised) {
    if (status.is_active()) ask_worker(place, mask, status);
    return status;
  }
  status.report.page.clear();
  if (status.order.wish == Wish::kPause) {
    status.state = State::kPaused;
    status.cause.clear();
  } else if (report.state != State::kError && report.state != State::kCompleted) {
    status.state = State::kStopped;
    status.cause = "its supervisor is gone, as after a reboot";
  }
  return status;
}

Result<std::vector<PipelineStatus>> all_statuses(const Environment& environment) {
  const std::vector<PipelineFolder> places = TRY(PipelineFolder::all(environment));
  std::vector<PipelineStatus> statuses;
  for (const PipelineFolder& place : places) {
    if (auto status = status_of(place)) {
      statuses.push_back(*std::move(status));
    } else if (place.exists()) {
      statuses.push_back(
          {.name = place.name(), .state = State::kError, .cause = status.error().describe()});
    }
  }
  return statuses;
}

std::string list_text(const std::vector<PipelineStatus>& statuses, bool as_json) {
  if (as_json) {
    std::vector<std::string> objects;
    objects.reserve(statuses.size());
    for (const PipelineStatus& each : statuses) objects.push_back(json_of(each, false));
    return fmt::format("[{}]", fmt::join(objects, ","));
  }
  if (statuses.empty()) return "there are no pipelines; start one with `penstock apply FILE`";
  std::vector<std::vector<std::string>> rows{{"NAME", "STATE", "APPLIED", "DETAIL"}};
  for (const PipelineStatus& each : statuses) {
    rows.push_back(
        {each.name, std::string(name_of(each.state)), each.order.applied_at, summary_of(each)});
  }
  return aligned(rows);
}

std::string details_text(const PipelineStatus& status, bool as_json) {
  if (as_json) return json_of(status, true);
  std::string text;
  const auto add = [&](std::string_view label, std::string_view value) {
    if (!value.empty()) text += fmt::format("{:13}{}\n", label, value);
  };
  add("name:", status.name);
  add("state:", name_of(status.state));
  add("cause:", status.cause);
  add("applied:", status.order.applied_at);
  add("folder:", status.order.definition.folder);
  add("status page:", status.report.page);
  if (status.report.crashes > 0) add("crashes:", fmt::to_string(status.report.crashes));
  if (status.clears_state) add("pending:", "its state is cleared when it next starts");
  if (!status.nodes.empty()) {
    std::vector<std::vector<std::string>> rows{{"NODE", "ROLE", "ROWS", "PROGRESS"}};
    for (const NodeStatus& node : status.nodes) {
      rows.push_back({node.name, node.role, fmt::to_string(node.rows), node.progress});
    }
    text += fmt::format("\n{}\n", aligned(rows));
  }
  if (!status.calls.empty()) {
    std::vector<std::vector<std::string>> rows{
        {"CHAIN", "ENDPOINT", "METHOD", "CALLS", "ERRORS", "BYTES"}};
    for (const auto& [chain, endpoint, method, calls, errors, bytes, ended] : status.calls) {
      rows.push_back({chain, endpoint, method, fmt::to_string(calls), fmt::to_string(errors),
                      fmt::to_string(bytes)});
    }
    text += fmt::format("\n{}\n", aligned(rows));
  }
  std::string definition = masked_definition(status);
  if (definition.ends_with('\n')) definition.pop_back();
  return fmt::format("{}\n{}", text, definition);
}

}  // namespace penstock::ops::lifecycle
