#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <simdjson.h>

namespace penstock::ops::lifecycle {

using Json = simdjson::dom::element;

// Empty if the member is missing or of another type.
template <class Value>
std::optional<Value> member(Json object, std::string_view key) {
  Value value{};
  if (object[key].get(value) != simdjson::SUCCESS) return std::nullopt;
  return value;
}

inline std::string text_of(Json object, std::string_view key) {
  return std::string(member<std::string_view>(object, key).value_or(""));
}

inline std::int64_t number_of(Json object, std::string_view key) {
  return member<std::int64_t>(object, key).value_or(0);
}

inline std::vector<Json> items_of(Json object, std::string_view key) {
  std::vector<Json> items;
  if (const auto array = member<simdjson::dom::array>(object, key)) {
    for (const Json item : *array) items.push_back(item);
  }
  return items;
}

}  // namespace penstock::ops::lifecycle
