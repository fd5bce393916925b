#pragma once

#include "connector/node_types.h"

namespace penstock::sinks {

// Writes rows to a bucket as Parquet files, each row in just one.
connector::SinkType s3_sink();

}  // namespace penstock::sinks
