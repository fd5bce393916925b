#pragma once

// Each of these must go before its client does.

#include <librdkafka/rdkafka.h>

#include "kafka/owned.h"

namespace penstock::sources::consumer {

using Event = kafka::Owned<rd_kafka_event_t, rd_kafka_event_destroy>;
using Fetched = kafka::Owned<rd_kafka_message_t, rd_kafka_message_destroy>;
using Queue = kafka::Owned<rd_kafka_queue_t, rd_kafka_queue_destroy>;
using PartitionList =
    kafka::Owned<rd_kafka_topic_partition_list_t, rd_kafka_topic_partition_list_destroy>;

}  // namespace penstock::sources::consumer
