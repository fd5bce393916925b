#include "config/yaml.h"

#include <algorithm>
#include <map>
#include <set>
#include <sstream>
#include <utility>

#include <fmt/format.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include "base/text/text.h"
#include "config/scalar_map.h"

namespace penstock::config {
namespace {

std::size_t offset_of(const YAML::Mark& mark) {
  return static_cast<std::size_t>(std::max(mark.pos, 0));
}

struct Size {
  std::size_t values = 0;
  std::size_t bytes = 0;
  std::size_t depth = 0;
};

Size size_of(const Yaml& value) {
  Size size{.values = 1, .bytes = value.text.value.size(), .depth = 1};
  const auto add = [&](const Yaml& child) {
    const Size inner = size_of(child);
    size.values += inner.values;
    size.bytes += inner.bytes;
    size.depth = std::max(size.depth, inner.depth + 1);
  };
  for (const auto& item : value.items) add(item);
  for (const auto& entry : value.entries) {
    size.bytes += entry.key.value.size();
    add(entry.value);
  }
  return size;
}

// Builds the tree from the parser's events, which, unlike YAML::Node, show duplicate keys and let
// aliases be counted before they are expanded.
class TreeBuilder final : public YAML::EventHandler {
 public:
  TreeBuilder(std::string_view file, Diagnostics& diagnostics)
      : file_(file), diagnostics_(diagnostics) {}

  Yaml take_root() { return std::exchange(root_, {}); }

  void OnDocumentStart(const YAML::Mark& /*mark*/) override {}
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    add({.text = {.span = {offset_of(mark), 1}}}, anchor, mark);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) throw YAML::ParserException(mark, "an alias is inside its anchor");
    charge(size_of(found->second), mark);
    add(found->second, YAML::NullAnchor, mark);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                const std::string& value) override {
    charge({.values = 1, .bytes = value.size()}, mark);
    Text text = map_scalar(file_, offset_of(mark), value);
    if (const auto bad = find_invalid_utf8(value); bad != std::string::npos) {
      diagnostics_.error(text.locate({bad, 1}), "this text is not valid UTF-8",
                         "save the file as UTF-8");
    }
    add({.kind = Yaml::Kind::kScalar, .text = std::move(text)}, anchor, mark);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(Yaml::Kind::kList, mark, anchor);
  }

  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(Yaml::Kind::kMap, mark, anchor);
  }

  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  struct Open {
    Yaml::Kind kind;
    YAML::Mark mark;
    YAML::anchor_t anchor;
    std::vector<Yaml> children;  // A map's keys and values alternate.
  };

  void charge(Size size, const YAML::Mark& mark) {
    values_ += size.values;
    bytes_ += size.bytes;
    if (open_.size() + size.depth > kMaxYamlDepth) {
      throw YAML::ParserException(mark, fmt::format("nested deeper than {} levels", kMaxYamlDepth));
    }
    if (values_ > kMaxYamlValues || bytes_ > 4 * kMaxFileBytes) {
      throw YAML::ParserException(
          mark, fmt::format("the file expands to more than {} values or {} MiB", kMaxYamlValues,
                            (4 * kMaxFileBytes) >> 20U));
    }
  }

  void open(Yaml::Kind kind, const YAML::Mark& mark, YAML::anchor_t anchor) {
    charge({.values = 1, .depth = 1}, mark);
    open_.push_back({kind, mark, anchor});
  }

  void close() {
    Open done = std::move(open_.back());
    open_.pop_back();
    Yaml value{.kind = done.kind, .text = {.span = {offset_of(done.mark), 1}}};
    if (done.kind == Yaml::Kind::kList) {
      value.items = std::move(done.children);
    } else {
      value.entries = pair_up(std::move(done.children));
    }
    add(std::move(value), done.anchor, done.mark);
  }

  void add(Yaml value, YAML::anchor_t anchor, const YAML::Mark& mark) {
    if (anchor != YAML::NullAnchor) {
      charge(size_of(value), mark);
      anchors_[anchor] = value;
    }
    if (open_.empty()) {
      root_ = std::move(value);
    } else {
      open_.back().children.push_back(std::move(value));
    }
  }

  std::vector<YamlEntry> pair_up(std::vector<Yaml> children) {
    std::vector<YamlEntry> entries;
    std::vector<Yaml> merged;
    std::set<std::string> seen;
    for (std::size_t i = 0; i + 1 < children.size(); i += 2) {
      Text& key = children[i].text;
      Yaml& value = children[i + 1];
      // The parser places a missing value at whatever follows it.
      if (value.kind == Yaml::Kind::kNull) value.text.span = key.span;
      if (children[i].kind != Yaml::Kind::kScalar) {
        diagnostics_.error(key.span, "a key must be text", "put it in quotes");
      } else if (key.value == "<<" && value.kind == Yaml::Kind::kList) {
        std::ranges::move(value.items, std::back_inserter(merged));
      } else if (key.value == "<<") {
        merged.push_back(std::move(value));
      } else if (seen.insert(key.value).second) {
        entries.push_back({std::move(key), std::move(value)});
      } else {
        diagnostics_.error(key.span, fmt::format("duplicate key '{}'", key.value),
                           "it is already set above; remove or rename one of the two");
      }
    }
    for (Yaml& map : merged) {
      if (map.kind != Yaml::Kind::kMap) {
        diagnostics_.error(map.text.span, "only a map can be merged with '<<'",
                           "refer to an anchored map, as in '<<: *defaults'");
      }
      for (YamlEntry& entry : map.entries) {
        if (seen.insert(entry.key.value).second) entries.push_back(std::move(entry));
      }
    }
    return entries;
  }

  std::string_view file_;
  Diagnostics& diagnostics_;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, Yaml> anchors_;
  Yaml root_;
  std::size_t values_ = 0;
  std::size_t bytes_ = 0;
};

// Characters that the parser would misread rather than refuse. False if there are any.
bool check_characters(std::string_view text, Diagnostics& diagnostics) {
  const auto* control = std::ranges::find_if(
      text, [](unsigned char c) { return c < ' ' && c != '\t' && c != '\n' && c != '\r'; });
  if (control == text.end()) return true;
  diagnostics.error({static_cast<std::size_t>(control - text.begin()), 1},
                    fmt::format("control character 0x{:02x} in the file", int{*control}),
                    "a pipeline is a YAML text file; remove the character");
  return false;
}

// A copy from a web page has no-break spaces in its indentation and after its keys. This is the
// text with ordinary ones there, which are a byte shorter.
class Respaced {
 public:
  explicit Respaced(std::string_view written) {
    constexpr std::string_view kKeyCharacters =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-.";
    for (std::string_view line : split(written, '\n')) {
      take_spaces(line);
      const std::size_t end = line.find_first_not_of(kKeyCharacters);
      if (end != std::string_view::npos && end > 0 && line[end] == ':') {
        text_ += line.substr(0, end + 1);
        line.remove_prefix(end + 1);
        take_spaces(line);
      }
      (text_ += line) += '\n';
    }
    text_.pop_back();
  }

  const std::string& text() const { return text_; }

  // These move places in that text to the written one.
  Span restored(Span span) const {
    return {restored(span.offset), restored(span.end()) - restored(span.offset)};
  }
  void restore(Yaml& value) const {
    restore(value.text);
    for (Yaml& item : value.items) restore(item);
    for (auto& [key, child] : value.entries) {
      restore(key);
      restore(child);
    }
  }

 private:
  void take_spaces(std::string_view& line) {
    for (; line.starts_with(' ') || line.starts_with("\u00a0"); text_ += ' ') {
      if (!line.starts_with(' ')) shortened_.push_back(text_.size());
      line.remove_prefix(line.starts_with(' ') ? 1 : 2);
    }
  }

  std::size_t restored(std::size_t offset) const {
    return offset + static_cast<std::size_t>(std::ranges::lower_bound(shortened_, offset) -
                                             shortened_.begin());
  }
  void restore(Text& text) const {
    text.span = restored(text.span);
    for (std::uint32_t& each : text.file_offsets) each = static_cast<std::uint32_t>(restored(each));
  }

  std::string text_;
  std::vector<std::size_t> shortened_;
};

std::string syntax_hint(std::string_view text, std::size_t offset) {
  const std::string_view line = text.substr(text.substr(0, offset).rfind('\n') + 1);
  if (line.substr(0, line.find_first_not_of(" \t")).contains('\t')) {
    return "indent with spaces, not tabs";
  }
  if (line.starts_with("```") || text.starts_with("```") || text.contains("\n```")) {
    return "remove the Markdown fence, and the text outside it";
  }
  if (line.substr(0, line.find('\n')).contains("${")) {
    return "put the value in quotes; within { } or [ ], ${NAME} needs them";
  }
  return "check the indentation and quotes here and on the line above; "
         "text that contains ': ' needs quotes or a '|' block";
}

std::optional<Yaml> parse_document(std::string_view text, Diagnostics& diagnostics) {
  std::istringstream stream{std::string(text)};
  try {
    YAML::Parser parser(stream);
    TreeBuilder builder(text, diagnostics);
    parser.HandleNextDocument(builder);
    Yaml root = builder.take_root();
    // An empty second document is only a closing "---".
    const bool second = parser.HandleNextDocument(builder);
    const Yaml extra = builder.take_root();
    if (second && (extra.kind != Yaml::Kind::kNull || parser.HandleNextDocument(builder))) {
      diagnostics.error(extra.text.span, "the file holds more than one YAML document",
                        "keep one pipeline in each file, and check the indentation here");
    }
    return root;
  } catch (const YAML::Exception& error) {
    const std::size_t offset = std::min(offset_of(error.mark), text.size());
    diagnostics.error({offset, 1}, "invalid YAML: " + error.msg, syntax_hint(text, offset));
    return std::nullopt;
  }
}

}  // namespace

Span Text::locate(Span part) const {
  if (file_offsets.empty()) return span;
  const std::size_t last = file_offsets.size() - 1;
  if (part.offset > last) return {span.end(), 1};
  const std::size_t from = file_offsets[part.offset];
  const std::size_t to = file_offsets[std::min(std::max(part.end(), part.offset + 1) - 1, last)];
  return {from, to - from + 1};
}

void Text::relay(const Diagnostics& inner, Diagnostics& outer) const {
  for (Diagnostic diagnostic : inner.all()) {
    diagnostic.span = locate(diagnostic.span);
    outer.add(std::move(diagnostic));
  }
}

const YamlEntry* Yaml::find(std::string_view key) const {
  const auto found =
      std::ranges::find_if(entries, [&](const YamlEntry& entry) { return entry.key.value == key; });
  return found == entries.end() ? nullptr : &*found;
}

std::optional<Yaml> parse_yaml(std::string_view text, Diagnostics& diagnostics) {
  if (!check_characters(text, diagnostics)) return std::nullopt;
  const Respaced respaced(text);
  Diagnostics found;
  auto root = parse_document(respaced.text(), found);
  if (root) respaced.restore(*root);
  for (Diagnostic each : found.all()) {
    each.span = respaced.restored(each.span);
    diagnostics.add(std::move(each));
  }
  return root;
}

}  // namespace penstock::config
