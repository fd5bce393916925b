#include "engine/plan/graph.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/text.h"
#include "sql/query.h"

namespace penstock::engine {
namespace {

bool gives_rows(Graph::Role role) {
  return role == Graph::Role::kSource || role == Graph::Role::kTransform;
}

std::string_view role_name(Graph::Role role) {
  constexpr std::array kNames{"source", "transform", "dynamic table", "sink"};
  return kNames.at(std::to_underlying(role));
}

}  // namespace

void Graph::add_node(const Located<std::string>& name, Role role) {
  nodes_.emplace(name.value, Node{name.span, role});
}

std::optional<std::string> Graph::add_input(const std::string& reader,
                                            const Located<std::string>& input) {
  std::vector<std::string> names;
  std::vector<std::string> readable;
  for (const auto& [name, node] : nodes_) {
    names.push_back(name);
    if (gives_rows(node.role) && name != reader) readable.push_back(name);
  }
  Node& reading = nodes_.at(reader);
  auto name = sql::resolve_table(input.value, names);
  if (name && gives_rows(nodes_.at(*name).role)) {
    nodes_.at(*name).is_read = true;
    reading.inputs.push_back({*name, input.span});
    return name;
  }

  mark_incomplete();
  const std::string who = fmt::format("{} '{}'", role_name(reading.role), reader);
  if (!name) {
    diagnostics_.error(input.span, fmt::format("{} reads from unknown node '{}'", who, input.value),
                       suggest(input.value, readable));
  } else if (nodes_.at(*name).role == Role::kSink) {
    diagnostics_.error(input.span, fmt::format("{} cannot read from the sink '{}'", who, *name),
                       "read from the source or transform that feeds that sink");
  } else {
    diagnostics_.error(
        input.span, fmt::format("{} cannot read rows from the dynamic table '{}'", who, *name),
        fmt::format(
            "filter in SQL with dynamic_table_check('{0}', value), or JOIN {0} to a source's rows",
            *name));
  }
  return std::nullopt;
}

void Graph::add_check(const std::string& reader, const std::string& table) {
  nodes_.at(reader).checks.insert(table);
}

std::vector<std::string> Graph::order_transforms() {
  std::vector<std::string> ordered;
  std::vector<std::string> path;
  for (const auto& [name, node] : nodes_) visit(name, path, ordered);
  return ordered;
}

void Graph::visit(const std::string& name, std::vector<std::string>& path,
                  std::vector<std::string>& ordered) {
  const Node& node = nodes_.at(name);
  const bool has_query = node.role == Role::kTransform || node.role == Role::kDynamicTable;
  if (!has_query || std::ranges::contains(ordered, name)) return;
  path.push_back(name);
  for (const auto& input : node.inputs) {
    const auto again = std::ranges::find(path, input.value);
    if (again == path.end()) {
      visit(input.value, path, ordered);
    } else {
      diagnostics_.error(input.span,
                         fmt::format("transforms form a cycle: {} reads {}",
                                     fmt::join(again, path.end(), " reads "), input.value),
                         "rows must flow one way, from sources to sinks");
    }
  }
  path.pop_back();
  ordered.push_back(name);
}

void Graph::report_unread_nodes() const {
  if (!complete_) return;
  for (const auto& [name, node] : nodes_) {
    if (gives_rows(node.role) && !node.is_read) {
      diagnostics_.error(node.span,
                         fmt::format("nothing reads {} '{}'", role_name(node.role), name),
                         fmt::format("remove it, or add a sink with 'from: {}'", name));
    }
  }
}

std::vector<std::string> Graph::inputs_of(const std::string& name) const {
  std::vector<std::string> names;
  for (const auto& input : nodes_.at(name).inputs) names.push_back(input.value);
  return names;
}

std::map<std::string, Edges> Graph::edges() const {
  std::map<std::string, Edges> all;
  for (const auto& [name, node] : nodes_) {
    const auto inputs = inputs_of(name) | std::ranges::to<std::set>();
    all[name] = {{inputs.begin(), inputs.end()}, {node.checks.begin(), node.checks.end()}};
  }
  return all;
}

std::set<std::string> Graph::upstream_of(const std::string& name) const {
  return reached_from(name, /*through_checks=*/false);
}

std::set<std::string> Graph::sources_of(const std::string& name) const {
  std::set<std::string> found = upstream_of(name);
  found.insert(name);
  std::erase_if(found, [&](const auto& each) { return nodes_.at(each).role != Role::kSource; });
  return found;
}

std::set<std::string> Graph::prerequisites_of(const std::string& name) const {
  return reached_from(name, /*through_checks=*/true);
}

std::set<std::string> Graph::tables_needed_by(const std::string& name) const {
  std::set<std::string> found = prerequisites_of(name);
  std::erase_if(found,
                [&](const auto& each) { return nodes_.at(each).role != Role::kDynamicTable; });
  return found;
}

std::set<std::string> Graph::reached_from(const std::string& name, bool through_checks) const {
  std::set<std::string> found;
  for (std::vector<std::string> waiting{name}; !waiting.empty();) {
    std::vector<std::string> next = inputs_of(waiting.back());
    if (through_checks) next.append_range(nodes_.at(waiting.back()).checks);
    waiting.pop_back();
    for (std::string& each : next) {
      if (found.insert(each).second) waiting.push_back(std::move(each));
    }
  }
  return found;
}

}  // namespace penstock::engine
