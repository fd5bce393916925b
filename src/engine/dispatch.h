#pragma once

#include <optional>
#include <stop_token>

#include "base/log.h"
#include "engine/convoy.h"
#include "engine/plan.h"

namespace penstock::engine {

// Passes one source's messages through the transforms, to those parts of a load that stand at
// `from`, and moves their cursors. `stop` ends a wait for a table, and `abort` one for a full
// queue.
struct Dispatch {
  const Plan& plan;
  const SourceNode& source;
  Load& load;
  const Log& log;
  std::stop_token stop;
  std::stop_token abort;

  Result<> deliver(const Cursor& from, const std::optional<Rows>& rows,
                   const Progress& progress) const;
  Result<> rewind(const Cursor& from, const Cursor& to) const;
};

}  // namespace penstock::engine
