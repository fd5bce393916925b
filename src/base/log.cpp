#include "base/log.h"

#include <array>
#include <chrono>
#include <cstdio>
#include <mutex>

#include <fmt/chrono.h>

#include "base/json.h"
#include "base/troubles.h"

namespace penstock {

struct Log::Shared {
  Format format;
  Output output;
  std::mutex mutex;
  Troubles troubles;
};

Log::Log(Format format, Output output)
    : shared_(std::make_shared<Shared>(format, std::move(output))) {}

Log Log::to_standard_error(Format format) {
  return {format, [](Level /*level*/, std::string_view line) {
            std::fwrite(line.data(), 1, line.size(), stderr);
          }};
}

void Log::write(Level level, std::string_view message) const {
  if (!shared_) return;
  const auto name = std::array{"info", "warning", "error"}.at(std::to_underlying(level));
  const auto now = std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
  std::string line;
  if (shared_->format == Format::kJson) {
    line = fmt::format(R"({{"time":"{:%FT%TZ}","level":"{}","message":)", now, name);
    append_json_string(line, message);
    line += "}\n";
  } else {
    line = fmt::format("{:%FT%TZ} {}: {}\n", now, name, message);
  }
  const std::scoped_lock lock(shared_->mutex);
  shared_->output(level, line);
}

Troubles* Log::troubles() const { return shared_ ? &shared_->troubles : nullptr; }

}  // namespace penstock
