#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

#include <arrow/type_fwd.h>

#include "base/batch.h"
#include "sources/kafka/options.h"

namespace penstock::sources::consumer {

struct Envelope {
  std::int64_t offset = 0;
  std::optional<std::int64_t> timestamp_ms;
  std::optional<std::string_view> operation;  // The header `dbz.op`.
  std::string_view key;
  std::optional<std::string_view> payload;  // None in a tombstone.
};

struct Decoded {
  Batch batch;                                  // A row for each good message that is not skipped.
  std::map<std::size_t, std::string> problems;  // By index, what is wrong with each bad one.
};

// The payload's columns, then any metadata, then `_gs_op`.
std::shared_ptr<arrow::Schema> schema_of(const SourceOptions& options);

Result<Decoded> decode(const SourceOptions& options, std::int32_t partition,
                       std::span<const Envelope> messages, std::stop_token stop);

}  // namespace penstock::sources::consumer
