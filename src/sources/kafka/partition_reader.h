#pragma once

#include <cstdint>
#include <memory>

#include "base/log.h"
#include "engine/source.h"
#include "sources/kafka/subscription.h"

namespace penstock::sources::consumer {

engine::Cursor cursor_through(std::int64_t offset);

// Reads with a consumer of its own, which joins no group. The subscription must outlive it.
std::unique_ptr<engine::Reader> read_partition(const Subscription& subscription,
                                               std::int32_t partition,
                                               const engine::ReadRequest& request, Log log);

}  // namespace penstock::sources::consumer
