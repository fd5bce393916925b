#include "config/pipeline_file.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "base/text/text.h"
#include "config/settings.h"
#include "config/variables.h"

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
    Key{kStateSecretKey, Kind::kText, Use::kOptional,
        "the secret of a Postgres database that keeps what is otherwise local state"},
    Key{"max_lag", Kind::kDuration, Use::kOptional,
        "how far a sink, or a node's head, may be behind before /readyz fails; no limit by "
        "default"},
    Key{"use_dedicated_ip", Kind::kBoolean, Use::kOptional,
        "whether validate prints the address that each database sees, to allowlist; false by "
        "default"},
    Key{"apiVersion", Kind::kAny, Use::kOptional, "left over from Mirror files, and ignored"},
    Key{"version", Kind::kAny, Use::kOptional, "left over from Mirror files, and ignored"},
    Key{"display_name", Kind::kAny, Use::kOptional, "a title for readers of the file"},
    Key{"sources", Kind::kMap, Use::kRequired, "where rows come from, by name"},
    Key{"transforms", Kind::kMap, Use::kOptional, "SQL and dynamic tables, by name"},
    Key{"sinks", Kind::kMap, Use::kRequired, "where rows go, by name"},
};

Resources resources_of(std::string_view size) {
  const auto sizes = split(kSizes, ' ');
  return {std::size_t{1} << static_cast<unsigned>(std::ranges::find(sizes, size) - sizes.begin())};
}

std::optional<std::chrono::milliseconds> read_max_lag(const Settings& settings,
                                                      Diagnostics& diagnostics) {
  const auto lag = settings.duration("max_lag");
  if (lag && *lag < std::chrono::seconds(1)) {
    diagnostics.error(settings.span("max_lag"), "max_lag must be at least 1s",
                      "allow for several of the chain's blocks, as in `max_lag: 2m`");
  }
  return lag;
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
  if (type != nullptr && type->value.kind == Yaml::Kind::kScalar) {
    return Text{ascii_lower(type->value.text.value), type->value.text.span};
  }
  diagnostics.error(node.key.span,
                    fmt::format("{} '{}' needs the key 'type'", role, node.key.value),
                    node.value.find("backend_type") != nullptr
                        ? "add 'type: dynamic_table'"
                        : "add one, such as 'type: dataset', 'type: sql' or 'type: postgres'");
  return std::nullopt;
}

// Mirror's files give no type to a SQL transform.
YamlEntry with_implied_type(YamlEntry node, std::string_view role) {
  Yaml& body = node.value;
  if (role == "transform" && body.find("type") == nullptr && body.find("sql") != nullptr &&
      body.find("backend_type") == nullptr) {
    const Span span = node.key.span;
    body.entries.push_back({{"type", span}, {.kind = Yaml::Kind::kScalar, .text = {"sql", span}}});
  }
  return node;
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
      YamlEntry node = with_implied_type(entry, role);
      nodes.push_back({name, read_type(node, role, diagnostics), std::move(node.value)});
    }
  }
  return nodes;
}

bool sets_pipeline_key(std::string_view line) {
  line.remove_prefix(std::min(line.find_first_not_of(" {\"'"), line.size()));
  const std::size_t end = line.find_first_of(":\"'");
  return end != std::string_view::npos &&
         std::ranges::contains(kPipelineKeys, trim(line.substr(0, end)), &Key::name);
}

// Where the whole pipeline is within one Markdown fence, blanks the fence and the prose around it.
// Every byte keeps its place.
std::string without_markdown(std::string_view text) {
  std::vector<std::string_view> fences;
  for (const std::string_view line : split(text, '\n')) {
    if (trim(line).starts_with("```") || trim(line).starts_with("~~~")) {
      fences.push_back(line);
    } else if (fences.size() != 1 && sets_pipeline_key(line)) {
      return std::string(text);
    }
  }
  std::string kept(text);
  if (fences.size() != 2) return kept;
  const auto is_printed = [](char c) { return c != '\n'; };
  const auto opened = fences[0].end() - text.begin();
  const auto closed = fences[1].begin() - text.begin();
  std::replace_if(kept.begin(), kept.begin() + opened, is_printed, ' ');
  std::replace_if(kept.begin() + closed, kept.end(), is_printed, ' ');
  return kept;
}

}  // namespace

std::span<const Key> pipeline_keys() { return kPipelineKeys; }

PipelineFile parse_pipeline_file(std::string_view text, const Environment& environment,
                                 Diagnostics& diagnostics) {
  auto root = parse_yaml(without_markdown(text), diagnostics);
  if (!root) return {};
  if (root->kind != Yaml::Kind::kMap) {
    diagnostics.error(root->text.span, "this is not a pipeline file",
                      "a pipeline is a YAML map with the keys name, sources, transforms and sinks");
    return {};
  }
  const Yaml written_name = root->find("name") != nullptr ? root->find("name")->value : Yaml();
  const std::size_t earlier_errors = diagnostics.error_count();
  auto variables = expand_variables(*root, environment, diagnostics);
  // Values with gaps would only draw errors that mislead. The name alone still finds a pipeline.
  if (diagnostics.error_count() > earlier_errors) {
    Diagnostics in_name;
    Yaml name = written_name;
    expand_variables(name, environment, in_name);
    return {.name = in_name.has_errors() ? "" : name.text.value};
  }
  const auto settings =
      Settings::read(*root, kPipelineKeys, "the pipeline", root->text.span, diagnostics);
  if (const Text* name = settings.text("name")) check_pipeline_name(*name, diagnostics);

  std::set<std::string> taken;
  return {.name = settings.text_or("name", ""),
          .job = settings.boolean("job").value_or(false),
          .use_dedicated_ip = settings.boolean("use_dedicated_ip").value_or(false),
          .resources = resources_of(settings.text_or("resource_size", "s")),
          .max_lag = read_max_lag(settings, diagnostics),
          .sources = read_nodes(settings, "source", taken, diagnostics),
          .transforms = read_nodes(settings, "transform", taken, diagnostics),
          .sinks = read_nodes(settings, "sink", taken, diagnostics),
          .variables = std::move(variables),
          .name_has_variable = written_name.text.value.contains("${"),
          .top = settings};
}

}  // namespace penstock::config
