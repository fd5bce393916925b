#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

namespace penstock {

Log Log::to_standard_error() {
  Log log;
  log.logger_ = std::make_shared<spdlog::logger>("penstock",
                                                 std::make_shared<spdlog::sinks::stderr_sink_mt>());
  log.logger_->set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l: %v", spdlog::pattern_time_type::utc);
  return log;
}

void Log::write(Level level, std::string_view message) const {
  if (!logger_) return;
  logger_->log(level == Level::kInfo ? spdlog::level::info : spdlog::level::warn, message);
}

}  // namespace penstock
