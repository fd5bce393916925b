#include "lookup/postgres/case_warning.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include <fmt/format.h>

#include "base/address.h"
#include "base/duration.h"
#include "lookup/key_text.h"

namespace penstock::lookup::pg {
namespace {

constexpr std::chrono::milliseconds kShortestPause{3000};
constexpr std::chrono::milliseconds kLongestPause{3'600'000};

}  // namespace

CaseWarning::CaseWarning(Layout layout, Log log)
    : layout_(std::move(layout)), log_(std::move(log)), done_(layout_.ignore_case) {}

void CaseWarning::consider(std::string_view key) {
  if (done_ || !normal_form(key, /*ignore_case=*/true) || !is_address(key)) return;
  if (done_.exchange(true)) return;
  log_.warn(
      "{} holds addresses with capitals, such as {}, which never match chain data: that is in "
      "lower case. Store them with lower(...), or set `ignore_case: true`",
      layout_.name.quoted(), key);
}

Result<> CaseWarning::search(postgres::Connection& connection, std::stop_token stop) {
  if (done_) return {};
  const postgres::Reply found =
      TRY(connection.execute(fmt::format("SELECT {0} FROM {1} WHERE CASE WHEN {0} <> lower({0}) "
                                         "THEN {0} ~ '^0[xX][0-9a-fA-F]{{40}}$' END LIMIT 1",
                                         layout_.stored_key(), layout_.from()),
                             {}, stop));
  if (found.size() > 0) consider(found.text(0, 0));
  return {};
}

void CaseWarning::keep_searching(const postgres::Target& target, std::stop_token stop) {
  using Clock = std::chrono::steady_clock;
  postgres::Connection connection(target);
  for (auto pause = kShortestPause; !done_ && sleep_for(pause, stop);) {
    const Clock::time_point began = Clock::now();
    // The lookups report whatever is wrong with the database.
    if (!search(connection, stop)) continue;
    const auto took = std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - began);
    pause = std::clamp(took * 100, kShortestPause, kLongestPause);
  }
}

}  // namespace penstock::lookup::pg
