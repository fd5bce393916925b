#pragma once

// What the readers of an ABI's JSON share.

#include <string_view>
#include <vector>

#include <simdjson.h>

#include "base/error.h"
#include "evm/abi/types.h"

namespace penstock::evm::abi {

using Json = simdjson::dom::element;

inline bool looks_like_json(std::string_view text) {
  return text.starts_with('[') || text.starts_with('{') || text.starts_with('"');
}

// The result points into `parser`.
Result<Json> parse_json(simdjson::dom::parser& parser, std::string_view text);

template <class Value, class Source>
Value value_or(Source source, Value fallback) {
  Value value{};
  return source.get(value) == simdjson::SUCCESS ? value : fallback;
}

template <class Value, class Object>
Value field_or(Object object, std::string_view name, Value fallback) {
  return value_or(object[name], fallback);
}

// The events of an ABI that has nothing around it: a JSON list, one entry, or declarations.
Result<std::vector<Event>> parse_bare_events(std::string_view abi);

}  // namespace penstock::evm::abi
