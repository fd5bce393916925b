#include "trial/test_file.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <ranges>

#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include "base/text/address.h"
#include "base/text/text.h"
#include "config/settings.h"
#include "lookup/key_text.h"
#include "trial/input_rows.h"
#include "trial/trial.h"

namespace penstock::trial {
namespace {

using config::Key;
using config::Kind;
using config::Settings;
using config::Use;

constexpr std::size_t kMostItems = 10'000;

constexpr std::array kFileKeys{
    Key{"version", Kind::kInteger, Use::kOptional, "the version of this format", "", 1},
    Key{"cases", Kind::kAny, Use::kRequired, "a list of cases, each with `rows` and `expect`"}};
constexpr std::array kCaseKeys{
    Key{"name", Kind::kText, Use::kOptional, "what the case shows"},
    Key{"rows", Kind::kMap, Use::kRequired, "for each source, a list of its rows"},
    Key{"keys", Kind::kMap, Use::kOptional, "for each dynamic table, a list of its keys"},
    Key{"reads", Kind::kAny, Use::kOptional, "a list of what contracts return"},
    Key{"replies", Kind::kMap, Use::kOptional, "for each handler, a list of what it answers"},
    Key{"expect", Kind::kMap, Use::kRequired, "for each sink or transform, a list of its rows"}};
constexpr std::array kReadKeys{
    Key{"function", Kind::kText, Use::kRequired, "its name, such as balanceOf or erc20_symbol"},
    Key{"address", Kind::kText, Use::kRequired, "the contract"},
    Key{"arguments", Kind::kAny, Use::kOptional, "a list of the function's arguments"},
    Key{"block", Kind::kInteger, Use::kOptional, "the only block for which it holds"},
    Key{"returns", Kind::kAny, Use::kRequired, "the value as SQL gets it, or null for a revert"}};
constexpr std::array kReplyKeys{
    Key{"row", Kind::kMap, Use::kOptional, "columns of the rows that get this reply"},
    Key{"returns", Kind::kMap, Use::kRequired, "the columns that the service sets"}};

template <class Nodes>
std::vector<std::string> names_in(const Nodes& nodes) {
  std::vector<std::string> names;
  names.reserve(nodes.size());
  for (const auto& node : nodes) names.push_back(node.name);
  return names;
}

class CaseReader {
 public:
  CaseReader(const engine::Plan& plan, Diagnostics& diagnostics)
      : plan_(plan), diagnostics_(diagnostics) {}

  std::vector<Case> read_file(const Yaml& root) {
    if (root.kind != Yaml::Kind::kMap) {
      diagnostics_.error(root.text.span, "a test file is a map with the key 'cases'",
                         "begin it with `cases:`, and list them below");
      return {};
    }
    const config::YamlEntry* version = root.find("version");
    if (version != nullptr && parse_int64(version->value.text.value) > kTestFileVersion) {
      diagnostics_.error(version->value.text.span, "this test file is for a newer Penstock",
                         "upgrade Penstock");
      return {};
    }
    const Settings file =
        Settings::read(root, kFileKeys, "the test file", root.text.span, diagnostics_);
    std::vector<Case> cases;
    if (const Yaml* list = file.yaml("cases"); list != nullptr && list->kind != Yaml::Kind::kNull) {
      for (const Yaml& each : maps_in(*list, "cases"))
        cases.push_back(read(each, cases.size() + 1));
    }
    return cases;
  }

 private:
  std::span<const Yaml> items_in(const Yaml& list, std::string_view name) {
    if (list.kind != Yaml::Kind::kList) {
      diagnostics_.error(list.text.span, fmt::format("'{}' must be a list", name),
                         "begin each item with '- ' on a line below it, or write [] for none");
    } else if (list.items.size() > kMostItems) {
      diagnostics_.error(list.text.span, fmt::format("'{}' has over {} items", name, kMostItems),
                         "divide them among several cases");
      return {};
    }
    return list.items;
  }

  std::span<const Yaml> maps_in(const Yaml& list, std::string_view name) {
    const std::span<const Yaml> items = items_in(list, name);
    const auto stray =
        std::ranges::find_if(items, [](const Yaml& item) { return item.kind != Yaml::Kind::kMap; });
    if (stray == items.end()) return items;
    diagnostics_.error(stray->text.span, fmt::format("each item of '{}' must be a map", name),
                       "write it as {name: value, ...}, with a space after each colon");
    return {};
  }

  // The entries of a map whose keys name nodes, each with the node's place among `names`.
  std::vector<std::pair<std::size_t, const config::YamlEntry*>> by_node(
      const Yaml* map, const std::vector<std::string>& names, std::string_view role) {
    if (map == nullptr) return {};
    std::vector<std::pair<std::size_t, const config::YamlEntry*>> found;
    for (const config::YamlEntry& entry : map->entries) {
      const std::string& written = entry.key.value;
      const auto name = sql::resolve_table(written, names);
      const std::size_t place = std::ranges::find(names, name.value_or("")) - names.begin();
      if (!name) {
        diagnostics_.error(entry.key.span,
                           fmt::format("the pipeline has no {} '{}'", role, written),
                           suggest(written, names));
      } else if (std::ranges::contains(std::views::keys(found), place)) {
        diagnostics_.error(entry.key.span, fmt::format("'{}' is named twice", *name),
                           "join the two lists");
      } else {
        found.emplace_back(place, &entry);
      }
    }
    return found;
  }

  Case read(const Yaml& written, std::size_t number) {
    const std::string owner = fmt::format("case {}", number);
    const Settings settings =
        Settings::read(written, kCaseKeys, owner, written.text.span, diagnostics_);
    Case made{on_one_line(trim(settings.text_or("name", owner))), written.text.span};
    for (const auto& [place, entry] :
         by_node(settings.yaml("rows"), names_in(plan_.sources), "source")) {
      made.inputs.push_back(
          read_input(plan_.sources[place], maps_in(entry->value, entry->key.value), diagnostics_));
    }
    for (const auto& [place, entry] :
         by_node(settings.yaml("keys"), names_in(plan_.tables), "dynamic table")) {
      const engine::TableNode& table = plan_.tables[place];
      for (const Yaml& key : items_in(entry->value, table.name))
        read_key(*table.table, key, made.keys[table.name]);
    }
    if (const Yaml* reads = settings.yaml("reads")) {
      for (const Yaml& each : maps_in(*reads, "reads")) made.reads.push_back(read_answer(each));
    }
    std::vector<engine::TransformNode> handlers = plan_.transforms;
    std::erase_if(handlers, [](const auto& node) { return !node.transform->traits().is_remote; });
    for (const auto& [place, entry] :
         by_node(settings.yaml("replies"), names_in(handlers), "handler")) {
      const engine::TransformNode& node = handlers[place];
      for (const Yaml& each : maps_in(entry->value, node.name))
        made.replies[node.name].push_back(read_reply(node, each));
    }

    std::vector<std::string> nodes = names_in(plan_.sinks);
    nodes.append_range(names_in(plan_.transforms));
    nodes.append_range(names_in(plan_.sources));
    const Yaml* expect = settings.yaml("expect");
    for (const auto& [place, entry] : by_node(expect, nodes, "node with rows named")) {
      const auto* sink = place < plan_.sinks.size() ? &plan_.sinks[place] : nullptr;
      made.expectations.push_back(read_expectation(nodes[place], sink, *entry));
    }
    if (expect != nullptr && expect->entries.empty()) {
      diagnostics_.error(expect->text.span, owner + " expects nothing",
                         "name a sink, with its rows or []");
    }
    return made;
  }

  void read_key(const lookup::DynamicTable& table, const Yaml& written, KeyEntries& entries) {
    const std::string& key_column = table.options().key_column;
    std::vector<std::string> columns = names_in(table.columns());
    columns.push_back(key_column);
    for (const auto& [name, value] : written.entries) {
      if (std::ranges::contains(columns, name.value)) continue;
      diagnostics_.error(name.span, fmt::format("{} has no column '{}'", table.label(), name.value),
                         suggest(name.value, columns));
    }
    const config::YamlEntry* named = written.find(key_column);
    const Yaml& key = named != nullptr ? named->value : written;
    if (key.kind != Yaml::Kind::kScalar) {
      return diagnostics_.error(
          written.text.span, "this item has no key",
          fmt::format("write the key alone, or {{{}: KEY, ...}}", key_column));
    }

    KeyEntry entry{{lookup::Presence::kAlways}};
    for (const lookup::Column& column : table.columns()) {
      const config::YamlEntry* given = written.find(column.name);
      if (given == nullptr || given->value.kind == Yaml::Kind::kNull) {
        lookup::pack(entry.values, std::nullopt);
        continue;
      }
      const Yaml& value = given->value;
      const auto text =
          column.canonical(value.kind == Yaml::Kind::kScalar ? value.text.value : spelled(value));
      if (!text) diagnostics_.error(value.text.span, text.error().message, text.error().hint);
      lookup::pack(entry.values, text.value_or(""));
    }
    const auto [stored, is_new] =
        entries.emplace(lookup::normalized(key.text.value, table.options().ignore_case), entry);
    if (!is_new && stored->second.values != entry.values) {
      diagnostics_.error(key.text.span, "this key is listed above with other values",
                         "list each key once");
    }
  }

  RecordedRead read_answer(const Yaml& written) {
    const Settings settings =
        Settings::read(written, kReadKeys, "this read", written.text.span, diagnostics_);
    const std::string function = settings.text_or("function", "");
    const std::string address = settings.text_or("address", "");
    RecordedRead made{.function = std::string(trim(function.substr(0, function.find('(')))),
                      .address = ascii_lower(address_in(address).value_or("")),
                      .block = settings.integer("block")};
    if (made.address.empty() && settings.text("address") != nullptr) {
      diagnostics_.error(settings.span("address"), "this is not an address",
                         "write 0x and 40 hex digits");
    }
    if (const Yaml* arguments = settings.yaml("arguments"))
      made.arguments.append_range(items_in(*arguments, "arguments"));
    if (const Yaml* returns = settings.yaml("returns")) made.returns = *returns;
    return made;
  }

  RecordedReply read_reply(const engine::TransformNode& node, const Yaml& written) {
    const Settings settings =
        Settings::read(written, kReplyKeys, "this reply", written.text.span, diagnostics_);
    RecordedReply made;
    if (const Yaml* row = settings.yaml("row")) made.row = *row;
    if (const Yaml* returns = settings.yaml("returns")) made.returns = *returns;
    check_columns(made.row, node.inputs.front(), *schema_of(plan_, node.inputs.front()));
    check_columns(made.returns, node.name, *node.schema);
    return made;
  }

  void check_columns(const Yaml& row, const std::string& node, const arrow::Schema& schema) {
    for (const auto& [column, value] : row.entries) {
      if (schema.GetFieldIndex(column.value) >= 0) continue;
      diagnostics_.error(column.span, fmt::format("'{}' has no column '{}'", node, column.value),
                         suggest(column.value, schema.field_names()));
    }
  }

  Expectation read_expectation(const std::string& node, const engine::SinkNode* sink,
                               const config::YamlEntry& entry) {
    Expectation made{node, entry.key.span};
    made.rows.append_range(maps_in(entry.value, node));
    std::shared_ptr<arrow::Schema> schema = schema_of(plan_, node);
    if (sink != nullptr) {
      const auto empty = contents_of(plan_, *sink, {});
      // Running the case reports it.
      if (!empty) return made;
      schema = (*empty)->schema();
    }
    for (const Yaml& row : made.rows) check_columns(row, node, *schema);
    return made;
  }

  const engine::Plan& plan_;
  Diagnostics& diagnostics_;
};

}  // namespace

std::vector<Case> read_cases(const engine::Plan& plan, std::string_view text,
                             Diagnostics& diagnostics) {
  const auto root = config::parse_yaml(text, diagnostics);
  return root ? CaseReader(plan, diagnostics).read_file(*root) : std::vector<Case>();
}

std::string test_file_of(const std::string& pipeline_file) {
  const auto with = [&](const char* extension) {
    return std::filesystem::path(pipeline_file).replace_extension(extension).string();
  };
  std::error_code ignored;
  const bool has_only_short = std::filesystem::exists(with(".test.yml"), ignored) &&
                              !std::filesystem::exists(with(".test.yaml"), ignored);
  return with(has_only_short ? ".test.yml" : ".test.yaml");
}

}  // namespace penstock::trial
