#include "engine/rebuild/narrowing.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace penstock::engine {
namespace {

template <class Node>
std::vector<Node> take_all_but(std::vector<Node>& nodes, const std::set<std::string>& names) {
  const auto others = std::ranges::stable_partition(
      nodes, [&](const Node& node) { return names.contains(node.name); });
  std::vector<Node> taken(std::from_range, others | std::views::as_rvalue);
  nodes.erase(others.begin(), others.end());
  return taken;
}

}  // namespace

Narrowing::Narrowing(Plan& plan, const std::set<std::string>& sinks)
    : plan_(plan),
      sinks_(take_all_but(plan.sinks, sinks)),
      tables_(plan.tables),
      transforms_(plan.transforms) {
  std::set<std::string> needed;
  for (const SinkNode& sink : plan.sinks) {
    needed.insert_range(sink.upstream);
    needed.insert_range(sink.checked);
  }
  take_all_but(plan.tables, needed);
  for (const TableNode& table : plan.tables) needed.insert_range(table.upstream);
  take_all_but(plan.transforms, needed);
  sources_ = take_all_but(plan.sources, needed);
  for (TableNode& table : plan.tables)
    std::erase_if(table.history_sources, [&](const auto& name) { return !needed.contains(name); });
}

Narrowing::~Narrowing() {
  plan_.sources.append_range(sources_ | std::views::as_rvalue);
  plan_.sinks.append_range(sinks_ | std::views::as_rvalue);
  plan_.tables = std::move(tables_);
  plan_.transforms = std::move(transforms_);
}

}  // namespace penstock::engine
