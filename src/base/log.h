#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include <fmt/format.h>

namespace penstock {

class ActiveErrors;

// A cheap, thread-safe handle to a log. The default one discards everything.
class Log {
 public:
  enum class Level : std::uint8_t { kInfo, kWarning, kError };
  enum class Format : std::uint8_t { kPlain, kJson };
  // Gets each line with its line break, from one thread at a time.
  using Output = std::function<void(Level, std::string_view)>;

  // What a program that reads the JSON log goes by, in the fields `event` and `value`.
  struct Event {
    static constexpr std::string_view kRunning = "running";
    static constexpr std::string_view kComplete = "complete";
    static constexpr std::string_view kListening = "listening";  // Its value is the address.
    static constexpr std::string_view kRetry = "retry";

    std::string_view name;
    std::string_view value;
  };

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

  void write(Level level, std::string_view message, Event event = {}) const;

  // A log that puts `label` before each message and passes it on. It has active errors of its own.
  Log labelled(std::string label) const;

  // Where those who log a failure and try again also post it. Null for the default log.
  ActiveErrors* active_errors() const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace penstock
