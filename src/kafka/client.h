#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include <librdkafka/rdkafka.h>

#include "base/error.h"
#include "kafka/cluster.h"
#include "kafka/handles.h"

namespace penstock::kafka {

inline constexpr std::size_t kLongestTopicName = 249;

// Whether it has the length and the characters that Kafka allows.
bool fits_topic_name(std::string_view name);

// Waits for the reply to a request of the admin API.
Result<Event> await_event(const Queue& queue, std::stop_token stop);

// A librdkafka handle. It connects in the background and writes nothing to standard error.
class Client {
 public:
  // `customise` may set callbacks, but not those for logs and errors, nor the opaque pointer.
  static Result<Client> open(rd_kafka_type_t role, const Cluster& cluster, const Properties& extra,
                             const std::function<void(rd_kafka_conf_t*)>& customise = {});
  Client(Client&&) noexcept;
  Client& operator=(Client&&) noexcept;
  // A consumer that has joined a group must be closed first.
  ~Client();

  rd_kafka_t* get() const;

  // The topic's partitions, ascending; empty if it does not exist. Asking does not create it.
  Result<std::optional<std::vector<std::int32_t>>> partitions(const std::string& topic,
                                                              std::stop_token stop) const;
  // What tells a topic from any other of its name, by the word of that partition's leader. Empty if
  // it does not exist, or the brokers give topics no ids, as before Kafka 2.8.
  Result<std::string> topic_id(const std::string& topic, std::int32_t partition,
                               std::stop_token stop) const;
  // Says whether `code` passes or lasts, and adds what the connections have reported, such as a
  // refused password. `doing` is like "reading topic 'x'".
  std::unexpected<Error> failure(rd_kafka_resp_err_t code, std::string_view doing) const;
  // Fails while no broker can be reached, or one refuses this client for good. It does not poll.
  Result<> health() const;

 private:
  struct State;
  using Leaders = std::map<std::int32_t, std::int32_t>;  // Brokers, by partition.

  explicit Client(std::unique_ptr<State> state);
  // None if the topic does not exist.
  Result<Leaders> leaders(const std::string& topic, std::stop_token stop) const;

  std::unique_ptr<State> state_;
};

}  // namespace penstock::kafka
