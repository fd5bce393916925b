#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <arrow/type_fwd.h>

#include "kafka/cluster.h"
#include "sources/kafka/avro_messages.h"

namespace penstock::sources::consumer {

enum class OnTombstone : std::uint8_t { kStop, kSkip, kDelete, kDeadLetter };

// What a `kafka` source's keys say.
struct SourceOptions {
  std::string stream;
  kafka::Cluster cluster;
  std::string topic;
  std::string group;
  std::chrono::milliseconds session_timeout{};
  bool starts_at_latest = false;
  arrow::FieldVector payload;       // Without `_gs_op`.
  std::optional<AvroOptions> avro;  // Otherwise messages are JSON.
  bool includes_metadata = false;
  std::optional<std::string> dead_letter_topic;
  OnTombstone on_tombstone = OnTombstone::kStop;
  std::vector<std::string> key;        // The columns that a message's key holds.
  std::chrono::milliseconds linger{};  // How long a reader waits for a fuller batch.
  std::size_t buffer_bytes = 0;  // For one reader's batch, and again for what it fetches ahead.
};

}  // namespace penstock::sources::consumer
