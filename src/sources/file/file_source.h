#pragma once

#include "engine/connector.h"

namespace penstock::sources {

// `type: file`: local CSV, JSON Lines and Parquet. Building one reads its files, for their types.
engine::SourceType file_source();

}  // namespace penstock::sources
