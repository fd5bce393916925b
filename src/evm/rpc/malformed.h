#pragma once

#include <expected>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

#include <fmt/format.h>
#include <simdjson.h>

namespace penstock::evm {

// simdjson reports by exception, so the checks of a node's JSON do too. None leaves a parser.
[[noreturn]] inline void malformed(std::string_view key) {
  throw std::invalid_argument(fmt::format("'{}' is missing or invalid", key));
}

template <class Read>
std::expected<std::invoke_result_t<Read>, std::string> catching(Read read) {
  try {
    if constexpr (std::is_void_v<std::invoke_result_t<Read>>) {
      read();
      return {};
    } else {
      return read();
    }
  } catch (const std::invalid_argument& error) {
    return std::unexpected(error.what());
  } catch (const simdjson::simdjson_error& error) {
    return std::unexpected(error.what());
  }
}

}  // namespace penstock::evm
