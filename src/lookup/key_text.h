#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace penstock::lookup {

// Postgres cannot index much more.
inline constexpr std::size_t kMaxKeyBytes = 2000;

// The form in which a key is stored and compared, if that is not the key itself: NUL, which
// Postgres cannot store, becomes U+FFFD, and with `ignore_case` A to Z become lower case.
std::optional<std::string> normal_form(std::string_view key, bool ignore_case);

}  // namespace penstock::lookup
