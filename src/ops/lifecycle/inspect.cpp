#include "ops/lifecycle/inspect.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <thread>

#include <fmt/format.h>

#include "base/text/json.h"
#include "base/text/text.h"
#include "config/pipeline_file.h"
#include "http/server.h"
#include "ops/lifecycle/json_fields.h"
#include "ops/lifecycle/pipeline_status.h"

namespace penstock::ops::lifecycle {
namespace {

constexpr std::chrono::milliseconds kInspectInterval{200};

Result<std::vector<std::string>> choose_nodes(const Definition& definition,
                                              const std::vector<std::string>& asked) {
  Diagnostics ignored;
  const auto file = config::parse_pipeline_file(definition.source(), definition.values(), ignored);
  std::vector<std::string> all;
  for (const auto* section : {&file.sources, &file.transforms, &file.sinks}) {
    for (const config::Node& node : *section) all.push_back(node.name.value);
  }
  for (const std::string& name : asked) {
    if (std::ranges::contains(all, name)) continue;
    return fail(fmt::format("pipeline '{}' has no node '{}'", file.name, name), suggest(name, all));
  }
  if (!asked.empty()) {
    std::erase_if(all, [&](const auto& name) { return !std::ranges::contains(asked, name); });
  }
  return all;
}

// The node's rows from `next` on, which it moves. Empty if the worker does not give them.
std::optional<std::vector<std::string>> sample(const PipelineFolder& place, const std::string& node,
                                               std::int64_t& next) {
  const auto answer = http::get_from_socket(place.socket(), "/rows",
                                            {{"node", node}, {"from", fmt::to_string(next)}});
  simdjson::dom::parser parser;
  Json json;
  if (!answer || parser.parse(answer->body).get(json) != simdjson::SUCCESS) return std::nullopt;
  next = number_of(json, "next");
  std::string name;
  append_json_string(name, node);
  std::vector<std::string> lines;
  for (const Json row : items_of(json, "rows")) {
    lines.push_back(fmt::format(R"({{"node":{},"row":{}}})", name, simdjson::minify(row)));
  }
  return lines;
}

std::unexpected<Error> not_running(const PipelineStatus& status) {
  return fail(fmt::format("pipeline '{}' is not running: its state is {}", status.name,
                          name_of(status.state)),
              fmt::format("only live rows can be shown; see `penstock get {}`", status.name));
}

}  // namespace

Result<> inspect(const PipelineFolder& place, const Inspection& inspection, const Print& print) {
  PipelineStatus status = TRY(status_of(place));
  if (!status.is_active()) return not_running(status);
  std::vector<std::string> nodes = TRY(choose_nodes(status.order.definition, inspection.nodes));
  std::map<std::string, std::int64_t> next;
  for (std::size_t printed = 0;; std::this_thread::sleep_for(kInspectInterval)) {
    bool is_answering = true;
    for (const std::string& node : nodes) {
      const auto lines = sample(place, node, next[node]);
      is_answering = lines.has_value();
      if (!lines) break;
      for (const std::string& line : *lines) {
        if (!print(line) || ++printed == inspection.limit) return {};
      }
    }
    if (is_answering) continue;
    status = TRY(status_of(place));
    if (status.state == State::kCompleted) return {};
    // Between two supervisors, during an `apply`, it is stopped for a moment.
    if (!status.is_active()) {
      std::this_thread::sleep_for(5 * kInspectInterval);
      status = TRY(status_of(place));
      if (!status.is_active()) return not_running(status);
    }
    nodes = TRY(choose_nodes(status.order.definition, inspection.nodes));
  }
}

}  // namespace penstock::ops::lifecycle
