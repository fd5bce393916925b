#include "engine/plan/explain.h"

#include <algorithm>
#include <map>

#include <arrow/type.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "engine/execute/pushed_filter.h"
#include "engine/plan/pushdown.h"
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

// The keys of each table that could be read; none if it has too many to send.
using Lists = std::map<std::string, lookup::SomeKeys>;

Lists read_lists(const Plan& plan) {
  Lists lists;
  for (const TableNode& node : plan.tables) {
    auto keys = node.table->store().keys_if_at_most(kMostPushedKeys, {});
    if (keys) lists.emplace(node.name, *std::move(keys));
  }
  return lists;
}

// What a reader would be asked for now. The tables that it is made from keep their names.
sql::Condition as_sent(const sql::Condition& required, const Lists& lists) {
  sql::Condition sent = sql::Condition::never();
  for (sql::Term term : required.terms()) {
    for (auto& [field, restriction] : term.fields) {
      for (const auto& [name, keys] : lists) {
        if (!keys) restriction.tables.erase(name);
        if (!restriction.tables.contains(name) || restriction.values || keys->empty()) continue;
        restriction.values.emplace(std::from_range, *keys);
      }
    }
    std::erase_if(term.fields,
                  [](const auto& entry) { return entry.second == sql::Restriction{}; });
    sent.add(std::move(term));
  }
  return sent;
}

std::string explain_source(const Plan& plan, const SourceNode& node, const Lists& lists) {
  std::string text =
      fmt::format("source '{}'\n{}", node.name, columns_of(*node.source->shape().schema));
  const sql::Condition required = all_required_rows(plan, node);
  const auto lines = node.source->explain(as_sent(required, lists));
  if (lines.empty()) return text;
  text += fmt::format("  asks for\n    {}\n", fmt::join(lines, "\n    "));
  for (const std::string& table : required.tables()) {
    if (!lists.contains(table)) {
      text +=
          fmt::format("  but leaves '{}' out if that has over {} keys\n", table, kMostPushedKeys);
    } else if (!lists.at(table)) {
      text += fmt::format("  and leaves '{}' out, since that has over {} keys\n", table,
                          kMostPushedKeys);
    }
  }
  return text;
}

std::string explain_table(const Plan& plan, const TableNode& node, const Lists& lists) {
  std::string text = node.table->label() + '\n';
  for (const SourceNode& source : plan.sources) {
    if (node.upstream.contains(source.name)) {
      text += fmt::format("  filled from source '{}'\n", source.name);
    }
    if (as_sent(all_required_rows(plan, source), lists).tables().contains(node.name)) {
      text += fmt::format("  the provider of source '{}' sees its keys, while it has at most {}\n",
                          source.name, kMostPushedKeys);
    }
  }
  return text;
}

}  // namespace

std::string explain(const Plan& plan, bool offline) {
  const Lists lists = offline ? Lists() : read_lists(plan);
  std::string text;
  for (const SourceNode& node : plan.sources) text += explain_source(plan, node, lists);
  for (const TableNode& node : plan.tables) text += explain_table(plan, node, lists);
  for (const TransformNode& node : plan.transforms) {
    if (std::ranges::contains(plan.tables, node.name, &TableNode::name)) continue;
    text += fmt::format("transform '{}'\n{}", node.name, columns_of(*node.schema));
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
