#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <fmt/format.h>

#include "base/text/json.h"

namespace penstock {

// Builds a JSON object from text, finite numbers, booleans and other objects, and from optionals
// and vectors of those.
class JsonObject {
 public:
  template <class Value>
  JsonObject& add(std::string_view key, const Value& value) {
    if (!members_.empty()) members_ += ',';
    append_json_string(members_, key);
    members_ += ':';
    append(value);
    return *this;
  }

  std::string text() const { return '{' + members_ + '}'; }

 private:
  void append(std::string_view value) { append_json_string(members_, value); }
  void append(const JsonObject& value) { members_ += value.text(); }

  template <class Number>
    requires std::is_arithmetic_v<Number>
  void append(Number value) {
    members_ += fmt::to_string(value);
  }

  template <class Value>
  void append(const std::optional<Value>& value) {
    if (value) return append(*value);
    members_ += "null";
  }

  template <class Value>
  void append(const std::vector<Value>& values) {
    members_ += '[';
    for (const Value& value : values) {
      if (&value != values.data()) members_ += ',';
      append(value);
    }
    members_ += ']';
  }

  std::string members_;
};

}  // namespace penstock
