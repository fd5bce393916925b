#pragma once

// An address is the same address in any letter case, and with blanks around it.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace penstock {

inline constexpr std::size_t kAddressLength = 42;
// ASCII's white space, and the no-break space that comes with text copied from a web page.
inline constexpr std::string_view kAddressBlanks = " \t\n\v\f\r\u00A0";

// "0x" and 40 hex digits, in any case, and nothing else.
bool is_address(std::string_view text);

// The text without its blanks, if that is an address.
std::optional<std::string_view> address_in(std::string_view text);

// The address as chain data has it, in lower case, if the text is one that is spelled otherwise.
std::optional<std::string> respelled_address(std::string_view text);

}  // namespace penstock
