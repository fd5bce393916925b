#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/format.h>
#include <simdjson.h>

#include "sql/functions/json/document.h"

namespace penstock::sql::json {
namespace {

namespace ondemand = simdjson::ondemand;

// simdjson checks a number only when it converts it, and then refuses a long one.
bool is_number(std::string_view text) {
  const auto accept = [&](std::string_view any_of) {
    const bool found = !text.empty() && any_of.contains(text[0]);
    if (found) text.remove_prefix(1);
    return found;
  };
  const auto digits = [&] {
    const std::size_t before = text.size();
    while (!text.empty() && text[0] >= '0' && text[0] <= '9') text.remove_prefix(1);
    return text.size() < before;
  };
  accept("-");
  if (!accept("0") && !digits()) return false;
  if (accept(".") && !digits()) return false;
  if (accept("eE")) {
    accept("+-");
    if (!digits()) return false;
  }
  return text.empty();
}

}  // namespace

class Parser::Walker {
 public:
  Result<const Node*> parse(std::string_view text) {
    // Inside an array, a lone scalar needs no handling of its own.
    wrapped_.assign("[").append(text).append("]");
    const std::size_t length = wrapped_.size();
    wrapped_.append(simdjson::SIMDJSON_PADDING, ' ');
    nodes_.clear();
    too_deep_ = false;
    ondemand::document document;
    ondemand::value wrapper;
    if (!parser_.iterate(wrapped_.data(), length, wrapped_.size()).get(document) &&
        !document.get_value().get(wrapper) && add(wrapper, {}, 0) && document.at_end() &&
        nodes_.size() > 1 && nodes_[1].end() == nodes_[0].end()) {
      return &nodes_[1];
    }
    if (too_deep_) {
      return fail(fmt::format("the JSON nests more deeply than the limit of {} levels", kMaxDepth));
    }
    return fail(fmt::format("'{:.100}' is not valid JSON", text));
  }

 private:
  bool add(ondemand::value value, std::string_view key, int depth) {
    ondemand::json_type type{};
    if (value.type().get(type)) return false;
    const std::size_t index = nodes_.size();
    nodes_.push_back({.key = key});
    const bool is_array = type == ondemand::json_type::array;
    if (!is_array && type != ondemand::json_type::object) return scalar(value, type, nodes_.back());
    too_deep_ = depth > kMaxDepth;
    if (too_deep_ || !(is_array ? add_elements(value, depth) : add_members(value, depth))) {
      return false;
    }
    nodes_[index].kind = is_array ? Node::Kind::kArray : Node::Kind::kObject;
    nodes_[index].size = nodes_.size() - index;
    return true;
  }

  bool add_elements(ondemand::value value, int depth) {
    ondemand::array array;
    if (value.get_array().get(array)) return false;
    for (auto item : array) {
      ondemand::value element;
      if (item.get(element) || !add(element, {}, depth + 1)) return false;
    }
    return true;
  }

  bool add_members(ondemand::value value, int depth) {
    ondemand::object object;
    if (value.get_object().get(object)) return false;
    for (auto item : object) {
      std::string_view key;
      ondemand::value member;
      if (item.unescaped_key().get(key) || item.value().get(member) ||
          !add(member, key, depth + 1)) {
        return false;
      }
    }
    return true;
  }

  static bool scalar(ondemand::value value, ondemand::json_type type, Node& node) {
    if (type == ondemand::json_type::string) {
      node.kind = Node::Kind::kString;
      return !value.get_string().get(node.text);
    }
    const std::string_view token = value.raw_json_token();
    node.text = token.substr(0, token.find_last_not_of(" \t\r\n") + 1);
    if (node.text == "null") return true;
    const bool is_boolean = node.text == "true" || node.text == "false";
    node.kind = is_boolean ? Node::Kind::kBoolean : Node::Kind::kNumber;
    return is_boolean || is_number(node.text);
  }

  ondemand::parser parser_;
  std::string wrapped_;
  std::vector<Node> nodes_;
  bool too_deep_ = false;
};

Parser::Parser() : walker_(std::make_unique<Walker>()) {}
Parser::~Parser() = default;

Result<const Node*> Parser::parse(std::string_view text) { return walker_->parse(text); }

}  // namespace penstock::sql::json
