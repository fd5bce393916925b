#include "cli/backfill_wait.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <utility>

#include <fmt/format.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/retry.h"
#include "lookup/backfill/backfill.h"
#include "ops/console.h"

namespace penstock::cli {
namespace {

using WaitClock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kBetweenLooks{200};
constexpr int kPauseAfterLook = 4;  // Times what it took.
constexpr std::chrono::seconds kBetweenLines{2};
constexpr std::chrono::seconds kSuspectNoRunAfter{10};

// One line that a terminal redraws, or else a line now and then.
class WaitLine {
 public:
  WaitLine() = default;
  WaitLine(const WaitLine&) = delete;
  WaitLine& operator=(const WaitLine&) = delete;
  ~WaitLine() {
    if (is_terminal_) std::fputs("\r\x1b[K", stderr);
  }

  void show(const std::string& line) {
    if (line == shown_ || (!is_terminal_ && WaitClock::now() < next_)) return;
    fmt::print(stderr, "{}{}{}", is_terminal_ ? "\r\x1b[K" : "", line, is_terminal_ ? "" : "\n");
    shown_ = line;
    next_ = WaitClock::now() + kBetweenLines;
  }

 private:
  bool is_terminal_ = isatty(STDERR_FILENO) == 1;
  std::string shown_;
  WaitClock::time_point next_;
};

}  // namespace

Result<> wait_for_backfill(lookup::DynamicTable& table, lookup::Keys keys) {
  const lookup::Backfill& backfill = *table.backfill();
  const Log log = Log::to_standard_error();
  TRY(backfill.retry_failed(keys, {}));
  WaitLine line;
  engine::BackfillProgress progress;
  std::optional<WaitClock::time_point> reading_since;
  double work_done = 0;
  for (auto moved_at = WaitClock::now();;) {
    const auto began = WaitClock::now();
    const lookup::Backlog before = std::exchange(
        progress.backlog, TRY(retry({}, log, {}, [&] { return backfill.backlog_of(keys, {}); })));
    lookup::Backlog& now = progress.backlog;
    now.waiting += now.unseen;
    if (now.waiting == 0) break;

    if (now.waiting != before.waiting || now.work_left != before.work_left) moved_at = began;
    if (!reading_since && now.work_left > 0) reading_since = began;
    work_done += std::max(before.work_left - now.work_left, 0.0);
    if (work_done > 0)
      progress.work_done_per_second =
          work_done / std::chrono::duration<double>(began - *reading_since).count();
    line.show(
        (now.unseen == now.waiting ? "waiting for the pipeline" : ops::backfill_line(progress)) +
        (began - moved_at > kSuspectNoRunAfter ? "; is it running? See `penstock get` or its log"
                                               : ""));
    sleep_for(std::max(kBetweenLooks, std::chrono::ceil<std::chrono::milliseconds>(
                                          kPauseAfterLook * (WaitClock::now() - began))),
              {});
  }
  if (progress.backlog.failed == 0) return {};
  return fail(
      fmt::format("{} of the keys failed: {}", progress.backlog.failed, progress.backlog.error),
      "their new rows still arrive; the same command tries their history again");
}

}  // namespace penstock::cli
