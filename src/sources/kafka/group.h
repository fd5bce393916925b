#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include "engine/group/partitions.h"
#include "kafka/client.h"
#include "sources/kafka/subscription.h"

namespace penstock::sources::consumer {

// Fails if there is no such topic.
Result<engine::PartitionIds> partitions_of(const kafka::Client& client, const std::string& topic,
                                           std::stop_token stop);

// The subscription must outlive it.
Result<std::unique_ptr<engine::Membership>> join_group(const Subscription& subscription);

}  // namespace penstock::sources::consumer
