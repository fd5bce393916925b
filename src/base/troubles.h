#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace penstock {

struct Trouble {
  std::chrono::system_clock::time_point since;
  std::string cause;
};

// What is failing and being tried again, by whoever is trying. Safe to call from several threads.
class Troubles {
 public:
  void report(const void* owner, std::string cause);
  // It counts from `since` on, unless it is resolved before.
  void expect(const void* owner, Trouble trouble);
  void resolve(const void* owner);

  // The oldest first.
  std::vector<Trouble> current() const;
  // The newest failure and its time, even if it has passed.
  std::optional<Trouble> last() const;

 private:
  mutable std::mutex mutex_;
  std::map<const void*, Trouble> current_;
  std::optional<Trouble> last_;
};

}  // namespace penstock
