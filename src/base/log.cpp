#include "base/log.h"

#include <array>
#include <chrono>
#include <cstdio>
#include <mutex>

#include <fmt/chrono.h>

#include "base/active_errors.h"
#include "base/text/json.h"

namespace penstock {

struct Log::Shared {
  Format format;
  Output output;
  Log parent;  // If there is no output.
  std::string label;
  std::mutex mutex;
  ActiveErrors active_errors;
};

Log::Log(Format format, Output output)
    : shared_(std::make_shared<Shared>(format, std::move(output))) {}

Log Log::to_standard_error(Format format) {
  return {format, [](Level /*level*/, std::string_view line) {
            std::fwrite(line.data(), 1, line.size(), stderr);
          }};
}

Log Log::labelled(std::string label) const {
  Log child;
  child.shared_ = std::make_shared<Shared>(Format::kPlain, nullptr, *this, std::move(label));
  return child;
}

void Log::write(Level level, std::string_view message, Event event) const {
  if (!shared_) return;
  if (!shared_->output) {
    return shared_->parent.write(level, fmt::format("{}: {}", shared_->label, message), event);
  }
  const auto name = std::array{"info", "warning", "error"}.at(std::to_underlying(level));
  const auto now = std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
  std::string line;
  if (shared_->format == Format::kJson) {
    line = fmt::format(R"({{"time":"{:%FT%TZ}","level":"{}","message":)", now, name);
    append_json_string(line, message);
    if (!event.name.empty()) append_json_string(line += R"(,"event":)", event.name);
    if (!event.value.empty()) append_json_string(line += R"(,"value":)", event.value);
    line += "}\n";
  } else {
    line = fmt::format("{:%FT%TZ} {}: {}\n", now, name, message);
  }
  const std::scoped_lock lock(shared_->mutex);
  shared_->output(level, line);
}

ActiveErrors* Log::active_errors() const { return shared_ ? &shared_->active_errors : nullptr; }

}  // namespace penstock
