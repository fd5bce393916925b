#pragma once

#include <memory>

#include "engine/relay/recipient.h"
#include "sinks/clickhouse/client.h"
#include "sinks/clickhouse/design.h"

namespace penstock::sinks::clickhouse {

std::unique_ptr<engine::relay::Recipient> make_recipient(Client client, Design design);

}  // namespace penstock::sinks::clickhouse
