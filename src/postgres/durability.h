#pragma once

#include <string_view>

namespace penstock::postgres {

// An expression that has the transaction's commit survive a crash of the server, also where
// `synchronous_commit` is off. It is for a commit that something outside the database relies on.
inline constexpr std::string_view kCommitDurably =
    "CASE WHEN current_setting('synchronous_commit') = 'off' "
    "THEN set_config('synchronous_commit', 'local', true) END";

}  // namespace penstock::postgres
