#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include <fmt/format.h>
#include <simdjson.h>

#include "base/error.h"
#include "base/text/hex.h"
#include "devnet/bytes.h"

// Typed values out of parsed JSON. `what` names the value in the error.
namespace penstock::devnet {

// A value, or the reason why it could not be reached.
using Json = simdjson::simdjson_result<simdjson::dom::element>;

inline Json as_json(simdjson::dom::element element) { return simdjson::dom::element{element}; }

inline bool is_absent(const Json& json) {
  return json.error() != simdjson::SUCCESS || json.is_null();
}

// Empty for anything but a string.
inline std::string_view text_of(const Json& json) {
  std::string_view text;
  return json.get(text) == simdjson::SUCCESS ? text : std::string_view{};
}

inline Result<simdjson::dom::array> read_array(const Json& json, std::string_view what) {
  simdjson::dom::array array;
  if (json.get(array) != simdjson::SUCCESS) return fail(fmt::format("{} must be an array", what));
  return array;
}

inline Result<std::int64_t> read_quantity(const Json& json, std::string_view what) {
  if (const auto value = parse_quantity(text_of(json))) return *value;
  return fail(fmt::format("{} must be a hex quantity such as 0x1b4", what));
}

template <std::size_t N>
Result<Bytes<N>> read_bytes(const Json& json, std::string_view what) {
  if (const auto bytes = parse_bytes<N>(text_of(json))) return *bytes;
  return fail(fmt::format("{} must be 0x and {} hex digits", what, 2 * N));
}

}  // namespace penstock::devnet
