#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace penstock::lookup {

// Postgres cannot index much more.
inline constexpr std::size_t kMaxKeyBytes = 2000;

// The form in which a key is compared, and in which Penstock stores it, if that is not the key
// itself. An address loses its blanks and capitals, and with `ignore_case` any key its capitals.
// NUL, which Postgres cannot store, becomes U+FFFD.
std::optional<std::string> normal_form(std::string_view key, bool ignore_case);
// That, or else the key.
std::string normalized(std::string_view key, bool ignore_case);

}  // namespace penstock::lookup
