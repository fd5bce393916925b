#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/active_errors.h"

namespace penstock::inline connector {

// The calls of one method to one endpoint, since the process began.
struct CallTally {
  std::string chain;
  std::string endpoint;  // Safe to show, and unique in its chain.
  std::string method;
  std::int64_t calls = 0;
  std::int64_t errors = 0;
  std::int64_t bytes = 0;  // Of the answers.
  std::int64_t ended = 0;  // Calls that are neither under way nor cancelled.
};

struct SourceNews {
  std::optional<ActiveError> trouble;  // Why it gets no news of its newest unit.
  // How old the newest unit was when the source last looked.
  std::optional<std::chrono::milliseconds> head_age;
  // So many of the newest units are read one by one, and each takes at least this long.
  std::int64_t costly_units = 0;
  std::chrono::duration<double> time_per_costly_unit{0};
  std::vector<CallTally> calls;  // Sources that share endpoints give the same.
};

// What a source that follows a remote node may also tell. Neither call waits for that node.
class ObservedSource {
 public:
  virtual ~ObservedSource() = default;

  virtual SourceNews news() const = 0;
  // How much later the second unit came to be than the first. It may be an estimate.
  virtual std::chrono::seconds time_between(std::int64_t first, std::int64_t second) const = 0;
};

}  // namespace penstock::inline connector
