#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lookup/postgres/layout.h"
#include "postgres/target.h"

namespace penstock::lookup::pg {

enum class Sync : std::uint8_t { kAuto, kTriggers, kPoll };

struct BackfillSettings {
  std::optional<std::int64_t> from;  // Empty: where the source first started.
  bool names_blocks = false;         // By number, which suits only one chain.
};

struct TableSettings {
  postgres::Target target;
  Layout layout;
  std::size_t connections = 4;
  std::optional<std::chrono::milliseconds> refresh_interval;  // Empty: no cache.
  Sync sync = Sync::kAuto;
  std::string pipeline;
  std::vector<std::string> sources;  // Those that the pipeline fills it from.
  std::vector<std::string> other_sources;
  bool deduplicates = false;
  std::optional<BackfillSettings> backfill;
};

}  // namespace penstock::lookup::pg
