#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "base/log.h"

namespace penstock::evm {

// Counts the logs that had an event's topic but did not decode. Safe to share between threads.
class DecodeTally {
 public:
  // Anyone can emit a malformed log, but this many without a good one suggest a wrong ABI.
  static constexpr std::int64_t kSuspiciousFailures = 20;

  struct Counts {
    std::int64_t decoded = 0;
    std::int64_t failed = 0;
    std::string example;  // What one failed log looked like.
  };

  explicit DecodeTally(Log log) : log_(std::move(log)) {}

  // Warns when an event keeps failing.
  void add(const std::string& signature, const Counts& batch);
  // Logs each event's failures so far.
  void report() const;

 private:
  struct History {
    std::int64_t decoded = 0;
    std::int64_t failed = 0;
    std::int64_t failed_in_a_row = 0;
    std::int64_t next_warning = kSuspiciousFailures;
  };

  Log log_;
  mutable std::mutex mutex_;
  std::map<std::string, History> events_;
};

}  // namespace penstock::evm
