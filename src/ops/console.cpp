#include "ops/console.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <mutex>

#include <fmt/color.h>
#include <fmt/ranges.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/duration.h"

namespace penstock::ops {
namespace {

constexpr std::chrono::milliseconds kRedrawInterval{250};
constexpr std::string_view kEraseLine = "\r\x1b[K";
// A stream this close to its source's end is following it, and a percentage would mean nothing.
constexpr std::int64_t kMostLagWhenLive = 3;

std::string grouped(std::int64_t number) { return fmt::to_string(fmt::group_digits(number)); }

std::size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

std::string backfill_line(const engine::BackfillProgress& progress) {
  const lookup::Backlog& backlog = progress.backlog;
  std::string line = fmt::format("{} key{} waiting, {} blocks left", grouped(backlog.waiting),
                                 backlog.waiting == 1 ? "" : "s", grouped(backlog.blocks_left));
  if (const auto left = progress.time_left())
    line += fmt::format(", {} left", engine::roughly(*left));
  if (backlog.failed > 0) line += fmt::format(", {} failed", grouped(backlog.failed));
  return line;
}

std::string progress_line(const engine::Status& status) {
  std::vector<std::string> parts{std::string(name_of(status.state))};
  const engine::SourceProgress* hindmost = nullptr;
  for (const engine::NodeStatus& node : status.nodes) {
    if (node.progress && (hindmost == nullptr || node.progress->lag.units > hindmost->lag.units)) {
      hindmost = &*node.progress;
    }
  }
  if (hindmost == nullptr) return parts.front();
  const bool is_live = !status.job && hindmost->lag.units <= kMostLagWhenLive;
  parts.push_back(fmt::format("{} {}", hindmost->unit_name,
                              grouped(std::max<std::int64_t>(hindmost->committed, 0))));
  const auto awaited = hindmost->waiting_for();
  const bool is_known = hindmost->lag.time.has_value();
  parts.push_back(is_live && is_known && !awaited ? "live"
                                                  : fmt::format("{:.1f}%", hindmost->percent()));
  parts.push_back(grouped(std::llround(status.rows_written_per_second())) + " rows/s");
  parts.push_back("lag " + (is_known ? grouped(hindmost->lag.units) : "unknown"));
  if (awaited) parts.push_back("waiting for " + *awaited);
  if (const auto left = hindmost->time_left(); left && !is_live) {
    parts.push_back(engine::roughly(*left) + " left");
  }
  for (const engine::NodeStatus& node : status.nodes) {
    if (node.backfill && (node.backfill->backlog.waiting > 0 || node.backfill->backlog.failed > 0))
      parts.push_back("backfill: " + backfill_line(*node.backfill));
  }
  return fmt::to_string(fmt::join(parts, "  "));
}

class Console::Screen {
 public:
  explicit Screen(bool has_colour) : has_colour_(has_colour) {}

  void write(Log::Level level, std::string_view line) {
    using enum fmt::terminal_color;
    line.remove_suffix(1);
    const auto colour = fmt::fg(level == Log::Level::kWarning ? yellow : red);
    const std::string shown = styled(level == Log::Level::kInfo ? fmt::text_style() : colour, line);
    const std::scoped_lock lock(mutex_);
    draw(shown + '\n');
  }

  void set_last_line(std::string_view line) {
    const std::scoped_lock lock(mutex_);
    last_line_ =
        line.empty() ? "" : styled(fmt::emphasis::bold, line.substr(0, terminal_width() - 1));
    draw("");
  }

 private:
  std::string styled(fmt::text_style style, std::string_view text) const {
    return has_colour_ ? fmt::format(style, "{}", text) : std::string(text);
  }

  void draw(std::string_view above) const {
    std::fputs(fmt::format("{}{}{}", kEraseLine, above, last_line_).c_str(), stderr);
  }

  bool has_colour_;
  std::mutex mutex_;
  std::string last_line_;
};

bool Console::is_available(const Environment& environment) {
  return isatty(STDERR_FILENO) == 1 && environment.get("TERM") != "dumb";
}

Console::Console(const Environment& environment)
    : screen_(std::make_shared<Screen>(!environment.get("NO_COLOR"))),
      log_(Log::Format::kPlain, [screen = screen_](Log::Level level, std::string_view line) {
        screen->write(level, line);
      }) {}

std::jthread Console::show_progress(const engine::Monitor& monitor) const {
  return std::jthread([screen = screen_, &monitor](std::stop_token stop) {
    do {
      screen->set_last_line(progress_line(monitor.status()));
    } while (sleep_for(kRedrawInterval, stop));
    screen->set_last_line("");
  });
}

}  // namespace penstock::ops
