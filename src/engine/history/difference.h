#pragma once

#include <optional>

#include "connector/sink.h"
#include "engine/history/rules.h"

namespace penstock::engine {

// What turns a destination that was given some rows into one that was given others.
struct Difference {
  Batch added;
  std::optional<Revision> revision;
};

// Both are a sink's rows for the same rows of a source, by fewer keys and by more.
Result<Difference> difference(const Batch& before, const Batch& after, const HistoryStyle& style,
                              Position unsure_through);

}  // namespace penstock::engine
