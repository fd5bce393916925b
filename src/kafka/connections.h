#pragma once

#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <thread>

#include "base/error.h"
#include "kafka/cluster.h"

namespace penstock::kafka {

// What librdkafka's threads, one for each broker, have said about their connections.
class Connections {
 public:
  explicit Connections(const Cluster& cluster);

  // Called by the broker's own thread, with librdkafka's name for the state.
  void note_state(std::string_view state);
  void note_failure(std::string_view line);

  // Fails for good after a refusal, and for now while attempts fail and no connection is up.
  Result<> health() const;
  std::string without_password(std::string_view text) const;

 private:
  std::string brokers_;
  std::string password_;

  mutable std::mutex mutex_;
  std::set<std::thread::id> up_;
  bool has_failed_attempt_ = false;  // Since a connection was last made.
  std::string complaint_;            // Outlives the failure, since repeats are not logged.
  std::optional<Error> refusal_;
};

}  // namespace penstock::kafka
