#include "config/pipeline_file.h"

#include <algorithm>
#include <array>
#include <set>

#include <fmt/format.h>

#include "base/text.h"
#include "config/settings.h"

namespace penstock::config {
namespace {

constexpr std::size_t kMaxNameBytes = 200;
constexpr std::string_view kSizes = "xs s m l xl xxl";

constexpr std::array kPipelineKeys{
    Key{"name", Kind::kText, Use::kRequired,
        "the name under which positions are stored: lower-case letters, digits and hyphens"},
    Key{"resource_size", Kind::kChoice, Use::kOptional,
        "the memory budget and number of workers; s by default", kSizes},
    Key{"description", Kind::kAny, Use::kOptional, "a note for readers of the file"},
    Key{"job", Kind::kBoolean, Use::kOptional,
        "whether the run ends when its sources end; false by default"},
    Key{"use_dedicated_ip", Kind::kBoolean, Use::kOptional,
        "whether validate prints the address that each database sees, to allowlist; false by "
        "default"},
    Key{"apiVersion", Kind::kAny, Use::kOptional, "left over from Mirror files, and ignored"},
    Key{"sources", Kind::kMap, Use::kRequired, "where rows come from, by name"},
    Key{"transforms", Kind::kMap, Use::kOptional, "SQL and dynamic tables, by name"},
    Key{"sinks", Kind::kMap, Use::kRequired, "where rows go, by name"},
};

Resources resources_of(std::string_view size) {
  const auto sizes = split(kSizes, ' ');
  return {std::size_t{1} << static_cast<unsigned>(std::ranges::find(sizes, size) - sizes.begin())};
}

void check_pipeline_name(const Text& name, Diagnostics& diagnostics) {
  const auto bad = name.value.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-");
  if (bad != std::string::npos || name.value.size() > kMaxNameBytes) {
    diagnostics.error(
        name.span, fmt::format("'{}' is not a valid pipeline name", name.value),
        fmt::format("use up to {} lower-case letters, digits and hyphens", kMaxNameBytes));
  }
}

std::optional<Text> read_type(const YamlEntry& node, std::string_view role,
                              Diagnostics& diagnostics) {
  if (node.value.kind != Yaml::Kind::kMap) {
    diagnostics.error(node.key.span, fmt::format("{} '{}' must be a map", role, node.key.value),
                      "put 'type' and its other keys on indented lines below the name");
    return std::nullopt;
  }
  const YamlEntry* type = node.value.find("type");
  if (type != nullptr && type->value.kind == Yaml::Kind::kScalar) return type->value.text;
  diagnostics.error(node.key.span,
                    fmt::format("{} '{}' needs the key 'type'", role, node.key.value),
                    node.value.find("sql") != nullptr
                        ? "add 'type: sql'"
                        : "add one, such as 'type: dataset', 'type: sql' or 'type: postgres'");
  return std::nullopt;
}

std::vector<Node> read_nodes(const Settings& settings, std::string_view role,
                             std::set<std::string>& taken, Diagnostics& diagnostics) {
  const std::string section = fmt::format("{}s", role);
  const Yaml* map = settings.yaml(section);
  if (map == nullptr) return {};
  if (map->entries.empty() && role != "transform") {
    diagnostics.error(map->text.span, fmt::format("'{}' is empty", section),
                      fmt::format("a pipeline needs at least one {}", role));
  }
  std::vector<Node> nodes;
  for (const YamlEntry& entry : map->entries) {
    const Text& name = entry.key;
    if (taken.size() == kMaxNodes) {
      diagnostics.error(name.span, fmt::format("the pipeline has more than {} nodes", kMaxNodes),
                        "split it into several pipelines");
      break;
    }
    if (name.value.empty() || name.value.size() > kMaxNameBytes || name.value.contains('\0')) {
      diagnostics.error(name.span, "this is not a valid node name",
                        fmt::format("use 1 to {} bytes of text", kMaxNameBytes));
    } else if (!taken.insert(ascii_lower(name.value)).second) {
      diagnostics.error(name.span, fmt::format("the name '{}' is already in use", name.value),
                        "sources, transforms and sinks share one set of names, whatever the case");
    } else {
      nodes.push_back({name, read_type(entry, role, diagnostics), entry.value});
    }
  }
  return nodes;
}

}  // namespace

std::span<const Key> pipeline_keys() { return kPipelineKeys; }

PipelineFile parse_pipeline_file(std::string_view text, Diagnostics& diagnostics) {
  const auto root = parse_yaml(text, diagnostics);
  if (!root) return {};
  if (root->kind != Yaml::Kind::kMap) {
    diagnostics.error(root->text.span, "this is not a pipeline file",
                      "a pipeline is a YAML map with the keys name, sources, transforms and sinks");
    return {};
  }
  const auto settings =
      Settings::read(*root, kPipelineKeys, "the pipeline", root->text.span, diagnostics);
  if (const Text* name = settings.text("name")) check_pipeline_name(*name, diagnostics);

  std::set<std::string> taken;
  return {.name = settings.text_or("name", ""),
          .job = settings.boolean("job").value_or(false),
          .use_dedicated_ip = settings.boolean("use_dedicated_ip").value_or(false),
          .resources = resources_of(settings.text_or("resource_size", "s")),
          .sources = read_nodes(settings, "source", taken, diagnostics),
          .transforms = read_nodes(settings, "transform", taken, diagnostics),
          .sinks = read_nodes(settings, "sink", taken, diagnostics)};
}

}  // namespace penstock::config
