#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace penstock {

struct ActiveError {
  std::chrono::system_clock::time_point since;
  std::string cause;
};

// What is failing and being tried again, by whoever is trying. Safe to call from several threads.
class ActiveErrors {
 public:
  void report(const void* owner, std::string cause);
  // It counts from `since` on, unless it is resolved before.
  void expect(const void* owner, ActiveError trouble);
  void resolve(const void* owner);

  // The oldest first.
  std::vector<ActiveError> current() const;
  // The newest failure and its time, even if it has passed.
  std::optional<ActiveError> last() const;

 private:
  mutable std::mutex mutex_;
  std::map<const void*, ActiveError> current_;
  std::optional<ActiveError> last_;
};

}  // namespace penstock
