#pragma once

#include <cstdint>
#include <memory>

#include "base/log.h"
#include "connector/source.h"
#include "sources/kafka/options.h"

namespace penstock::sources::consumer {

connector::Cursor cursor_through(std::int64_t offset);

// Reads with a consumer of its own, which joins no group. The subscription must outlive it.
std::unique_ptr<connector::Reader> read_partition(const SourceOptions& options,
                                                  std::int32_t partition,
                                                  const connector::ReadRequest& request, Log log);

}  // namespace penstock::sources::consumer
