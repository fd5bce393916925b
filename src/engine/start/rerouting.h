#pragma once

#include <functional>
#include <stop_token>

#include "base/log.h"
#include "engine/start/resume.h"

namespace penstock::engine {

// Gives an open sink the writers and the key that the file now asks for. Writers that stand at
// different places are brought level under the old routing first, since under the new one no cursor
// would say which rows are written.
Result<> reroute(ActiveSink& sink, const std::function<Result<>()>& level_writers, const Log& log,
                 std::stop_token stop);

}  // namespace penstock::engine
