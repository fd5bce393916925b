#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

#include <fmt/format.h>

namespace spdlog {
class logger;
}

namespace penstock {

// A cheap, thread-safe handle to a log. The default one discards everything.
class Log {
 public:
  Log() = default;
  static Log to_standard_error();

  template <class... Args>
  void info(fmt::format_string<Args...> format, Args&&... args) const {
    write(Level::kInfo, fmt::format(format, std::forward<Args>(args)...));
  }

  template <class... Args>
  void warn(fmt::format_string<Args...> format, Args&&... args) const {
    write(Level::kWarning, fmt::format(format, std::forward<Args>(args)...));
  }

 private:
  enum class Level : std::uint8_t { kInfo, kWarning };

  void write(Level level, std::string_view message) const;

  std::shared_ptr<spdlog::logger> logger_;
};

}  // namespace penstock
