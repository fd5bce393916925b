#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "avro/registry.h"
#include "base/error.h"
#include "base/log.h"
#include "kafka/cluster.h"

namespace penstock::sinks::kafka {

// Just under what a broker takes unless it is told otherwise.
inline constexpr std::int64_t kUsualMessageBytes = 1'000'000;

// Where messages go, and what they look like.
struct Topic {
  penstock::kafka::Cluster cluster;
  std::string name;
  std::optional<std::int64_t> partitions;  // Empty leaves it to the broker.
  std::vector<std::string> key;
  std::string compression;
  std::int64_t max_message_bytes = kUsualMessageBytes;
  // Where a topic of this name feeds the sink. They may be its own cluster under other addresses.
  std::vector<penstock::kafka::Cluster> upstream_clusters;
  std::shared_ptr<avro::Registry> registry;  // For Avro. Without one, values are JSON.
};

// Succeeds if the topic is missing, and leaves it so.
Result<> check_access(const Topic& topic, std::stop_token stop);
Result<> create_if_missing(const Topic& topic, const Log& log, std::stop_token stop);

}  // namespace penstock::sinks::kafka
