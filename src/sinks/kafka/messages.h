#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <arrow/type_fwd.h>

#include "base/error.h"
#include "sinks/kafka/topic.h"

namespace penstock::sinks::kafka {

struct Message {
  std::string key;
  std::string value;
  char operation = 'c';  // Debezium's: 'c', 'u' or 'd'.

  // No less than it takes in a batch of its own, before compression.
  std::int64_t bytes() const;
};

// One for each row, in order. Fails if any is too large for the topic. With the id of their
// schema they are Avro.
Result<std::vector<Message>> messages_of(const arrow::RecordBatch& rows, const Topic& topic,
                                         std::optional<std::int32_t> schema_id);

}  // namespace penstock::sinks::kafka
