#pragma once

#include <span>

#include "connector/node_types.h"

namespace penstock::sources {

// `type: file`: local CSV, JSON Lines and Parquet. Building one reads its files, for their types.
connector::SourceType file_source();

// The keys of its `mode`.
std::span<const config::Key> file_mode_keys();

}  // namespace penstock::sources
