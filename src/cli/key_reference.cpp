#include "cli/key_reference.h"

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/json_object.h"
#include "base/text/text.h"
#include "config/pipeline_file.h"
#include "engine/plan/node_keys.h"
#include "lookup/table_node.h"
#include "sources/file/file_source.h"

namespace penstock::cli {
namespace {

using config::Key;
using config::Kind;
using config::Use;
using Keys = std::span<const Key>;
using Words = std::vector<std::string_view>;

struct NodeType {
  std::string_view name;
  Keys keys;
};

// `sources`, `transforms` or `sinks`.
struct Section {
  std::string_view role;
  Keys shared;
  std::vector<NodeType> types;
};

std::vector<Section> sections_of(const connector::Connectors& connectors) {
  Section sources{"source", engine::keys::kSource};
  for (const auto& type : connectors.sources) sources.types.push_back({type.name, type.keys});
  Section sinks{"sink", engine::keys::kSink};
  for (const auto& type : connectors.sinks) sinks.types.push_back({type.name, type.keys});
  Section transforms{"transform"};
  for (const auto& type : connectors.transforms) transforms.types.push_back({type.name, type.keys});
  transforms.types.push_back({"dynamic_table", lookup::table_keys()});
  return {sources, transforms, sinks};
}

// The declared keys of a map within a node.
Keys inner_keys(std::string_view type, const Key& key) {
  return type == "file" && key.name == "mode" ? sources::file_mode_keys() : Keys();
}

// Matches a choice as the parser does, whatever its case and punctuation.
std::string choice_pattern(const Words& choices) {
  constexpr std::string_view kPunctuation = "[-_. ]*";
  std::vector<std::string> patterns;
  for (const std::string_view choice : choices) {
    std::string& pattern = patterns.emplace_back();
    for (const char letter : choice) {
      if (letter == '_') continue;
      const std::string_view text(&letter, 1);
      pattern += fmt::format("[{}{}]{}", ascii_lower(text), ascii_upper(text), kPunctuation);
    }
  }
  return fmt::format("^{}({})$", kPunctuation, fmt::join(patterns, "|"));
}

// The parser reads every scalar as text, and an empty value as an absent key. So a number may be
// quoted, and a text may look like a number.
JsonObject value_schema(const Key& key) {
  JsonObject schema;
  const auto or_variable = [](std::string_view pattern) {
    return fmt::format("{}|[$][{{]", pattern);
  };
  const auto allow = [&](Words types) -> JsonObject& {
    if (key.use == Use::kOptional) types.emplace_back("null");
    return schema.add("type", types);
  };
  switch (key.kind) {
    case Kind::kText:
      return allow({"string", "number", "boolean"}).add("pattern", R"(\S)");
    case Kind::kInteger:
      allow({"integer", "string"}).add("pattern", or_variable("^[0-9]+$")).add("minimum", key.min);
      return key.max == Key{}.max ? schema : schema.add("maximum", key.max);
    case Kind::kBoolean:
      return allow({"boolean", "string"})
          .add("pattern", or_variable(choice_pattern({"true", "false"})));
    case Kind::kDuration:
      return allow({"string"})
          .add("pattern", or_variable("^ *([0-9]+([.][0-9]*)? *[a-z]+ *)+$"))
          .add("patternErrorMessage", "Give a number and a unit, such as 500ms, 2s or 1m.");
    case Kind::kChoice: {
      const Words choices = split(key.choices, ' ');
      return allow(std::ranges::contains(choices, "true") ? Words{"string", "boolean"}
                                                          : Words{"string"})
          .add("pattern", or_variable(choice_pattern(choices)))
          .add("patternErrorMessage", fmt::format("Give one of {}.", fmt::join(choices, ", ")))
          .add("examples", choices);
    }
    case Kind::kMap:
      return allow({"object"});
    case Kind::kAny:
      return schema;
  }
  std::unreachable();
}

JsonObject schema_of(const Key& key) {
  if (key.use == Use::kStray) {
    return JsonObject().add("deprecationMessage", fmt::format("No effect: {}", key.help));
  }
  if (key.use == Use::kUnsupported) {
    return JsonObject()
        .add("not", JsonObject())
        .add("doNotSuggest", true)
        .add("errorMessage", fmt::format("Not supported: {}", key.help));
  }
  return value_schema(key).add("description", key.help);
}

// Adds to `schema` that a map has these keys and no others. `refine` may add to a key's own schema.
template <class Refine>
void add_keys(JsonObject& schema, Keys keys, Refine refine) {
  JsonObject properties;
  Words required;
  for (const Key& key : keys) {
    JsonObject property = schema_of(key);
    refine(key, property);
    properties.add(key.name, property);
    if (key.use == Use::kRequired) required.push_back(key.name);
  }
  schema.add("properties", properties).add("required", required).add("additionalProperties", false);
}

JsonObject node_schema(const Section& section) {
  const auto with_type = [](const Words& names) {
    // A transform without a type is a `sql` one.
    return JsonObject()
        .add("properties", JsonObject().add("type", JsonObject().add("enum", names)))
        .add("required", std::ranges::contains(names, "sql") ? Words{} : Words{"type"});
  };
  Words names;
  std::vector<JsonObject> cases;
  for (const NodeType& type : section.types) {
    std::vector<Key> keys(engine::keys::kEveryNode.begin(), engine::keys::kEveryNode.end());
    if (type.name == "sql") std::ranges::find(keys, "type", &Key::name)->use = Use::kOptional;
    keys.append_range(type.keys);
    keys.append_range(section.shared);
    JsonObject node;
    add_keys(node, keys, [&](const Key& key, JsonObject& property) {
      const Keys inner = inner_keys(type.name, key);
      if (!inner.empty()) add_keys(property, inner, [](const Key&, JsonObject&) {});
    });
    names.push_back(type.name);
    cases.push_back(JsonObject().add("if", with_type({type.name})).add("then", node));
  }
  return with_type(names).add("type", "object").add("allOf", cases);
}

std::string values_of(const Key& key) {
  switch (key.kind) {
    case Kind::kText:
      return "text";
    case Kind::kInteger:
      return key.max > 1'000'000'000 ? fmt::format("{} or more", key.min)
                                     : fmt::format("{} to {}", key.min, key.max);
    case Kind::kBoolean:
      return "`true`, `false`";
    case Kind::kDuration:
      return "duration";
    case Kind::kChoice:
      return fmt::format("`{}`", fmt::join(split(key.choices, ' '), "`, `"));
    case Kind::kMap:
      return "map";
    case Kind::kAny:
      return "any";
  }
  std::unreachable();
}

// A help text that ends in "; X by default" gives X to the column of defaults.
std::string row_of(const Key& key, std::string_view path) {
  if (key.use == Use::kStray || key.use == Use::kUnsupported) {
    return fmt::format("| `{}{}` | | | {}: {} |\n", path, key.name,
                       key.use == Use::kStray ? "No effect" : "Refused", key.help);
  }
  constexpr std::string_view kEnding = " by default";
  std::string_view meaning = key.help;
  std::string_view fallback = key.use == Use::kRequired ? "required" : "";
  if (const std::size_t at = meaning.rfind("; ");
      meaning.ends_with(kEnding) && at != std::string_view::npos) {
    fallback = meaning.substr(at + 2, meaning.size() - kEnding.size() - at - 2);
    meaning = meaning.substr(0, at);
  }
  return fmt::format("| `{}{}` | {} | {} | {}{} |\n", path, key.name, values_of(key), fallback,
                     ascii_upper(meaning.substr(0, 1)), meaning.substr(1));
}

std::string table_of(std::string_view heading, Keys keys, std::string_view type = {}) {
  if (keys.empty()) return fmt::format("\n{}\n\nIt has no keys of its own.\n", heading);
  std::string table =
      fmt::format("\n{}\n\n| Key | Values | Default | Meaning |\n|---|---|---|---|\n", heading);
  for (const Key& key : keys) {
    table += row_of(key, "");
    for (const Key& inner : inner_keys(type, key)) {
      table += row_of(inner, fmt::format("{}.", key.name));
    }
  }
  return table;
}

constexpr std::string_view kIntroduction = R"(# Keys

<!-- Written by `penstock schema --markdown`. Edit the keys' declarations, not this page. -->

Every key of a [pipeline file](pipelines.md#the-file). A duration is a number and a unit, such as `500ms`,
`2s` or `1m`. Among listed values, case and punctuation do not matter. An empty value is an absent key.
[Chains](chains.md), [Files and Kafka](other-sources.md), [Dynamic tables](dynamic-tables.md),
[Postgres](postgres.md) and [Other sinks](other-sinks.md) explain what the keys do, and
[Getting started](getting-started.md#editors-and-shells) how to have an editor check them.
)";

}  // namespace

std::string key_schema(const connector::Connectors& connectors) {
  const std::vector<Section> sections = sections_of(connectors);
  JsonObject schema;
  schema.add("$schema", "http://json-schema.org/draft-07/schema#")
      .add("title", "Penstock pipeline")
      .add("type", "object");
  add_keys(schema, config::pipeline_keys(), [&](const Key& key, JsonObject& property) {
    for (const Section& section : sections) {
      if (key.name != fmt::format("{}s", section.role)) continue;
      property.add("additionalProperties", node_schema(section));
      if (key.use == Use::kRequired) property.add("minProperties", 1);
    }
  });
  return schema.text() + '\n';
}

std::string key_reference(const connector::Connectors& connectors) {
  std::string page(kIntroduction);
  page += table_of("## The pipeline", config::pipeline_keys());
  page += table_of("## Every node", engine::keys::kEveryNode);
  for (const auto& [role, shared, types] : sections_of(connectors)) {
    if (!shared.empty()) page += table_of(fmt::format("## Every {}", role), shared);
    for (const auto& [name, keys] : types) {
      page += table_of(fmt::format("## The `{}` {}", name, role), keys, name);
    }
  }
  return page;
}

}  // namespace penstock::cli
