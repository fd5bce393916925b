#pragma once

#include "connector/node_types.h"

namespace penstock::sinks {

// Both write to a table, each commit in one transaction with its position.
struct PostgresSinks {
  connector::SinkType rows;    // `postgres`
  connector::SinkType totals;  // `postgres_aggregate`
};

PostgresSinks postgres_sinks();

}  // namespace penstock::sinks
