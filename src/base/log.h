#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>

#include <fmt/format.h>

namespace penstock {

class Troubles;

// A cheap, thread-safe handle to a log. The default one discards everything.
class Log {
 public:
  enum class Level : std::uint8_t { kInfo, kWarning, kError };
  enum class Format : std::uint8_t { kPlain, kJson };
  // Gets each line with its line break, from one thread at a time.
  using Output = std::function<void(Level, std::string_view)>;

  Log() = default;
  Log(Format format, Output output);
  static Log to_standard_error(Format format = Format::kPlain);

  template <class... Args>
  void info(fmt::format_string<Args...> format, Args&&... args) const {
    write(Level::kInfo, fmt::format(format, std::forward<Args>(args)...));
  }

  template <class... Args>
  void warn(fmt::format_string<Args...> format, Args&&... args) const {
    write(Level::kWarning, fmt::format(format, std::forward<Args>(args)...));
  }

  void write(Level level, std::string_view message) const;

  // Where those who log a failure and try again also post it. Null for the default log.
  Troubles* troubles() const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace penstock
