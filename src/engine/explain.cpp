#include "engine/explain.h"

#include <algorithm>

#include <arrow/type.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "engine/coverage.h"
#include "engine/demand.h"
#include "sql/types.h"

namespace penstock::engine {
namespace {

std::string columns_of(const arrow::Schema& schema) {
  std::size_t width = 0;
  for (const auto& field : schema.fields()) width = std::max(width, field->name().size());
  std::string text = "  columns\n";
  for (const auto& field : schema.fields()) {
    text += fmt::format("    {:{}}  {}\n", field->name(), width, sql::type_name(field->type()));
  }
  return text;
}

sql::Condition whole_demand(const Plan& plan, const SourceNode& source) {
  std::set<std::string> readers;
  for (const SinkNode& sink : plan.sinks) readers.insert(sink.from);
  for (const TableNode& table : plan.tables) {
    if (!table.upstream.empty()) readers.insert(table.name);
  }
  return demand_of(plan, source, readers);
}

std::string explain_table(const Plan& plan, const TableNode& node) {
  std::string text = node.table->label() + '\n';
  for (const SourceNode& source : plan.sources) {
    if (node.upstream.contains(source.name)) {
      text += fmt::format("  filled from source '{}'\n", source.name);
    }
    if (whole_demand(plan, source).tables().contains(node.name)) {
      text += fmt::format("  the provider of source '{}' sees its keys, while it has at most {}\n",
                          source.name, kMostPushedKeys);
    }
  }
  return text;
}

}  // namespace

std::string explain(const Plan& plan) {
  std::string text;
  for (const SourceNode& node : plan.sources) {
    text += fmt::format("source '{}'\n{}", node.name, columns_of(*node.source->shape().schema));
    const auto lines = node.source->explain(whole_demand(plan, node));
    if (!lines.empty()) text += fmt::format("  asks for\n    {}\n", fmt::join(lines, "\n    "));
  }
  for (const TableNode& node : plan.tables) text += explain_table(plan, node);
  for (const auto& [name, query] : plan.transforms) {
    if (std::ranges::contains(plan.tables, name, &TableNode::name)) continue;
    text += fmt::format("transform '{}'\n{}", name, columns_of(*query.schema()));
  }
  for (const SinkNode& node : plan.sinks) {
    text += fmt::format("sink '{}'\n  takes the rows of '{}'\n", node.name, node.from);
    if (const auto key = node.sink->key(); !key.empty()) {
      text += fmt::format("  by the key {}\n", fmt::join(key, ", "));
    }
  }
  return text;
}

}  // namespace penstock::engine
