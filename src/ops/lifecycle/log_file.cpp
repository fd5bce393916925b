#include "ops/lifecycle/log_file.h"

#include <algorithm>
#include <array>
#include <deque>
#include <memory>
#include <ranges>
#include <thread>
#include <vector>

#include <fcntl.h>
#include <fmt/chrono.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/rotating_file_sink.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/private_file.h"
#include "ops/lifecycle/json_fields.h"

namespace penstock::ops::lifecycle {
namespace {

using Sink = spdlog::sinks::rotating_file_sink_st;

constexpr std::size_t kFileBytes = std::size_t{10} << 20U;
constexpr std::size_t kOlderFiles = 4;
constexpr std::size_t kMaxLineBytes = std::size_t{1} << 20U;
constexpr std::chrono::milliseconds kFollowPause{100};

ino_t identity_of(const Descriptor& file) {
  struct stat status{};
  return ::fstat(file.get(), &status) == 0 ? status.st_ino : 0;
}

// The files that are newer than `known`, or else all, oldest first.
std::vector<Descriptor> open_files_after(const PipelineFolder& place, const Descriptor& known) {
  std::vector<Descriptor> files;
  // A rotation meanwhile moves files along this way, so one may be met twice but none is missed.
  for (std::size_t age = 0; age <= kOlderFiles; ++age) {
    Descriptor file(::open(Sink::calc_filename(place.log(), age).c_str(), O_RDONLY | O_CLOEXEC));
    if (!file || std::ranges::contains(files, identity_of(file), identity_of)) continue;
    if (identity_of(file) == identity_of(known)) break;
    files.push_back(std::move(file));
  }
  std::ranges::reverse(files);
  return files;
}

class LogCursor {
 public:
  // Gives the lines written since the last call.
  void advance(const PipelineFolder& place, const TakeLine& take) {
    auto newer = open_files_after(place, file_);
    drain(take);
    for (Descriptor& file : newer) {
      lines_.finish(take);
      file_ = std::move(file);
      drain(take);
    }
  }

 private:
  void drain(const TakeLine& take) {
    while (file_ && lines_.read(file_.get(), take)) {
    }
  }

  Descriptor file_;
  LineReader lines_;
};

std::string earliest_time(const LogQuery& query) {
  if (!query.since) return "";
  const auto now = std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
  return fmt::format("{:%FT%TZ}", now - *query.since);
}

}  // namespace

std::optional<LogEntry> LogEntry::parse(std::string_view line) {
  simdjson::dom::parser parser;
  Json json;
  if (parser.parse(line.data(), line.size()).get(json) != simdjson::SUCCESS) return std::nullopt;
  LogEntry entry{text_of(json, "time"), text_of(json, "level"), text_of(json, "message"),
                 text_of(json, "event"), text_of(json, "value")};
  if (entry.time.empty() || entry.level.empty()) return std::nullopt;
  return entry;
}

bool LineReader::read(int descriptor, const TakeLine& take) {
  std::array<char, std::size_t{64} << 10U> bytes;
  const ssize_t count = ::read(descriptor, bytes.data(), bytes.size());
  if (count <= 0) return false;
  pending_.append(bytes.data(), static_cast<std::size_t>(count));
  std::size_t start = 0;
  for (std::size_t end = 0; (end = pending_.find('\n', start)) != std::string::npos;) {
    take(std::string_view(pending_).substr(start, end - start));
    start = end + 1;
  }
  pending_.erase(0, start);
  if (pending_.size() > kMaxLineBytes) finish(take);
  return true;
}

void LineReader::finish(const TakeLine& take) {
  if (!pending_.empty()) take(pending_);
  pending_.clear();
}

Result<TakeLine> open_log(const PipelineFolder& place) {
  try {
    const auto logger = std::make_shared<spdlog::logger>(
        "", std::make_shared<Sink>(place.log(), kFileBytes, kOlderFiles));
    logger->set_pattern("%v");
    logger->flush_on(spdlog::level::info);
    return [logger](std::string_view line) {
      logger->log(spdlog::level::info, spdlog::string_view_t(line.data(), line.size()));
    };
  } catch (const spdlog::spdlog_ex& error) {
    return fail(fmt::format("cannot open the log: {}", error.what()));
  }
}

Result<> print_log(const PipelineFolder& place, const LogQuery& query, const Print& print) {
  TRY(place.order());
  const std::string earliest = earliest_time(query);
  const auto shown = [&](std::string_view line) -> std::optional<std::string> {
    // A line that a crash cut short is still shown, where it cannot break a reader of JSON.
    const auto entry = LogEntry::parse(line);
    if (!entry) return query.json || query.since ? std::nullopt : std::optional(std::string(line));
    if (entry->time < earliest) return std::nullopt;
    if (query.json) return std::string(line);
    return fmt::format("{}{}: {}", query.timestamps ? entry->time + ' ' : "", entry->level,
                       entry->message);
  };
  bool is_wanted = true;
  const auto show = [&](std::string_view line) {
    if (const auto text = shown(line); text && is_wanted) is_wanted = print(*text);
  };

  LogCursor cursor;
  if (query.tail) {
    std::deque<std::string> last;
    cursor.advance(place, [&](std::string_view line) {
      last.emplace_back(line);
      if (last.size() > *query.tail) last.pop_front();
    });
    for (const std::string& line : last) show(line);
  }
  cursor.advance(place, show);
  while (query.follow && is_wanted && place.exists()) {
    std::this_thread::sleep_for(kFollowPause);
    cursor.advance(place, show);
  }
  return {};
}

}  // namespace penstock::ops::lifecycle
