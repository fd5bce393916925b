#pragma once

#include <memory>
#include <string>
#include <thread>

#include "base/environment.h"
#include "base/log.h"
#include "engine/monitor/monitor.h"

namespace penstock::ops {

// Block, percent, rate, lag and time left, of the source that is furthest behind.
std::string progress_line(const engine::Status& status);
std::string backfill_line(const engine::BackfillProgress& progress);

// Standard error as a terminal: log lines scroll above one line that is redrawn.
class Console {
 public:
  // Whether standard error is a terminal that can redraw a line.
  static bool is_available(const Environment& environment);
  explicit Console(const Environment& environment);

  const Log& log() const { return log_; }
  // Redraws the monitor's progress until the thread is destroyed.
  [[nodiscard]] std::jthread show_progress(const engine::Monitor& monitor) const;

 private:
  class Screen;

  std::shared_ptr<Screen> screen_;
  Log log_;
};

}  // namespace penstock::ops
