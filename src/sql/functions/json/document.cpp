#include "sql/functions/json/document.h"

#include <iterator>

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

namespace penstock::sql::json {
namespace {

void append_members(std::string& out, const Node& object) {
  absl::flat_hash_map<std::string_view, const Node*> unwritten;
  for (const Node* child = object.first(); child != object.end(); child = child->end()) {
    unwritten[child->key] = child;
  }
  for (const Node* child = object.first(); child != object.end(); child = child->end()) {
    const auto last = unwritten.extract(child->key);
    if (!last) continue;
    if (child != object.first()) out += ',';
    append_quoted(out, child->key);
    out += ':';
    append_compact(out, *last.mapped());
  }
}

}  // namespace

const Node* Node::member(std::string_view name) const {
  if (kind != Kind::kObject) return nullptr;
  const Node* found = nullptr;
  for (const Node* child = first(); child != end(); child = child->end()) {
    if (child->key == name) found = child;
  }
  return found;
}

const Node* Node::element(std::size_t index) const {
  if (kind != Kind::kArray) return nullptr;
  for (const Node* child = first(); child != end(); child = child->end()) {
    if (index-- == 0) return child;
  }
  return nullptr;
}

void append_quoted(std::string& out, std::string_view text) {
  constexpr std::string_view kEscaped = "\"\\\b\f\n\r\t";
  constexpr std::string_view kLetters = "\"\\bfnrt";
  out += '"';
  for (const char c : text) {
    if (static_cast<unsigned char>(c) >= ' ' && c != '"' && c != '\\') {
      out += c;
    } else if (const std::size_t at = kEscaped.find(c); at != std::string_view::npos) {
      (out += '\\') += kLetters[at];
    } else {
      fmt::format_to(std::back_inserter(out), "\\u{:04x}", static_cast<int>(c));
    }
  }
  out += '"';
}

void append_compact(std::string& out, const Node& node) {
  switch (node.kind) {
    case Node::Kind::kString:
      return append_quoted(out, node.text);
    case Node::Kind::kArray:
      out += '[';
      for (const Node* child = node.first(); child != node.end(); child = child->end()) {
        if (child != node.first()) out += ',';
        append_compact(out, *child);
      }
      out += ']';
      return;
    case Node::Kind::kObject:
      out += '{';
      append_members(out, node);
      out += '}';
      return;
    default:
      out += node.text;
  }
}

}  // namespace penstock::sql::json
