#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

namespace penstock::evm {

// Counts what one node is asked. Safe to call from several threads.
class Traffic {
 public:
  struct Tally {
    std::int64_t calls = 0;
    std::int64_t errors = 0;
    std::int64_t bytes = 0;  // Of the answers, once decompressed.
    std::int64_t ended = 0;  // Calls that were waited for, whatever came of them.
  };
  using ByMethod = std::map<std::string, Tally, std::less<>>;

  void add(std::string_view method, Tally more) {
    const std::scoped_lock lock(mutex_);
    auto found = tallies_.find(method);
    if (found == tallies_.end()) found = tallies_.emplace(method, Tally()).first;
    found->second.calls += more.calls;
    found->second.errors += more.errors;
    found->second.bytes += more.bytes;
    found->second.ended += more.ended;
  }

  ByMethod by_method() const {
    const std::scoped_lock lock(mutex_);
    return tallies_;
  }

 private:
  mutable std::mutex mutex_;
  ByMethod tallies_;
};

}  // namespace penstock::evm
