#include "engine/plan/definitions.h"

#include <vector>

#include <fmt/format.h>

#include "base/text/text.h"
#include "connector/digest.h"
#include "sql/parse/canonical_text.h"

namespace penstock::engine {

Definitions NodeDefinitions::digests_of(const std::set<std::string>& names) {
  Definitions digests;
  for (const std::string& name : names) digests[name] = digest(nodes_[name].text);
  return digests;
}

std::string NodeDefinitions::digest_of(const TableNode& table) {
  std::string text = table.table->options().ignore_case ? "ignore_case " : "";
  std::vector<sql::ParsedQuery> feeders;
  for (const std::string& name : table.upstream) {
    if (const Node& node = nodes_[name]; node.query) {
      feeders.push_back(*node.query);
    } else {
      text += node.text;
    }
  }
  return digest(text + sql::canonical_lineage(*nodes_[table.name].query, feeders));
}

// Other nodes stand in its text as their own lineage.
const std::string& NodeDefinitions::lineage_of(const std::string& name, const Graph& graph) {
  if (const auto known = lineages_.find(name); known != lineages_.end()) return known->second;
  const Node& node = nodes_[name];
  std::map<std::string, std::string> words;
  for (const std::string& input : graph.inputs_of(name)) {
    words[ascii_lower(input)] = lineage_of(input, graph);
  }
  for (const std::string& table : node.checks) {
    words[fmt::format("'{}:{}", table.size(), ascii_lower(table))] = lineage_of(table, graph);
  }
  std::string text = node.place;
  for (const std::string_view word : split(node.text, ' ')) {
    const auto found = words.find(ascii_lower(word));
    (text += ' ') += found == words.end() ? word : found->second;
  }
  return lineages_[name] = digest(text);
}

}  // namespace penstock::engine
