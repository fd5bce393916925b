#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "evm/abi/types.h"

namespace penstock::evm::abi {

inline constexpr std::size_t kMaxAbiBytes = std::size_t{4} << 20U;
inline constexpr std::size_t kMaxEvents = 1000;
inline constexpr std::size_t kMaxParameters = 256;  // Of one event or tuple.

constexpr bool is_name_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
         c == '$';
}

// The one ABI in a text, as JSON or Solidity declarations. It may be the whole text, or lie at any
// depth of an explorer's reply, a build artifact or a compiler's output, also within a string.
Result<std::string> unwrap_abi(std::string_view text);

// The reason that a reply gives, if it has no ABI.
std::optional<std::string> refusal_in(std::string_view reply);
std::unexpected<Error> explorer_refusal(std::string_view reason);

// The events of the ABI that unwrap_abi finds. Functions, errors and the like are passed over.
Result<std::vector<Event>> parse_events(std::string_view abi);

// One or more of "event Transfer(address indexed from, address indexed to, uint256 value)".
// The word `event` and the parameters' names are optional.
Result<std::vector<Event>> parse_declarations(std::string_view text);

// The functions of an ABI. As declarations they are "function balanceOf(address owner) view returns
// (uint256)", or as short as "balanceOf(address)(uint256)".
Result<std::vector<Function>> parse_functions(std::string_view abi);
Result<std::vector<Function>> parse_function_declarations(std::string_view text);

}  // namespace penstock::evm::abi
