#pragma once

#include <memory>

#include "sinks/clickhouse/client.h"
#include "sinks/clickhouse/design.h"
#include "sinks/outbox/receiver.h"

namespace penstock::sinks::clickhouse {

std::unique_ptr<outbox::Receiver> make_receiver(Client client, Design design);

}  // namespace penstock::sinks::clickhouse
