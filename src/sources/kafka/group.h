#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include "connector/partitions.h"
#include "kafka/client.h"
#include "sources/kafka/options.h"

namespace penstock::sources::consumer {

// Fails if there is no such topic.
Result<connector::PartitionIds> partitions_of(const kafka::Client& client, const std::string& topic,
                                              std::stop_token stop);

// The subscription must outlive it.
Result<std::unique_ptr<connector::Membership>> join_group(const SourceOptions& options);

}  // namespace penstock::sources::consumer
